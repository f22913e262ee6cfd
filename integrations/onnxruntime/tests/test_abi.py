"""The provider's own declarations of ONNX Runtime's ABI, against ONNX Runtime's headers."""

import re
import subprocess
from pathlib import Path

import pytest

ABI = Path(__file__).parents[1] / "abi.h"
HEADERS = Path(__file__).parents[3] / "build/headers/onnxruntime"
pytestmark = pytest.mark.skipif(not HEADERS.exists(), reason="scripts/build needs micromamba to fetch the headers")


def assertions(abi):
    """C that compiles after the real header only if each constant, place and type is the same."""
    yield from re.findall(r"#define AT.*?}|enum \{ OPTIONAL.*?;", abi, re.S)
    for name, value in re.findall(r"^    (\w+) = (\d+),", abi, re.M):
        yield f'_Static_assert({name} == {value}, "{name}");'
    for theirs, body in re.findall(r"^struct (\w+) (\{.*?^\}[; }]*;)$", abi, re.S | re.M):
        ours = f"struct our_{theirs}"
        yield f"{ours} {body}"
        for function, field in re.findall(r"\(\*(\w+)\)|(?:uint32_t|bool) (\w+);", body):
            member = function or field
            types = ", ".join(f"__typeof__((({table} *)0)->{member})" for table in (ours, theirs))
            yield f'_Static_assert(__builtin_types_compatible_p({types}), "type of {member}");'
            yield f'_Static_assert(offsetof({ours}, {member}) == offsetof({theirs}, {member}), "place of {member}");'
        if "ort_version_supported" in body:  # ONNX Runtime may read all of a table that we give it
            yield f'_Static_assert(sizeof({ours}) >= sizeof({theirs}), "size of {theirs}");'


def complaints(abi):
    source = "\n".join(["#include <stddef.h>", "#include <onnxruntime_c_api.h>", *assertions(abi)])
    words = ["gcc", "-fsyntax-only", "-isystem", HEADERS, "-xc", "-"]
    return subprocess.run(words, input=source, text=True, capture_output=True).stderr


def test_the_declarations_match():
    assert complaints(ABI.read_text()) == ""


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("AT(378,", "AT(377,", "place of GetTensorData"),
        ("(OrtSessionOptions *, int)", "(OrtSessionOptions *, size_t)", "type of SetIntraOpNumThreads"),
        ("void *release_allocator;", "", "place of IsStreamAware"),
        ("_INT4 = 22", "_INT4 = 23", "DATA_TYPE_INT4"),
        ("OPTIONAL_FUNCTIONS = 32", "OPTIONAL_FUNCTIONS = 1", "size of OrtEp"),
    ],
)
def test_a_wrong_one_is_found(right, wrong, complaint):
    assert complaint in complaints(ABI.read_text().replace(right, wrong))

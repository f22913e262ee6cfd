"""The public headers serve C and C++. It needs build/host."""

import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
STRICT = ["-Wall", "-Wextra", "-Wshadow", "-Wno-missing-field-initializers", "-Werror", f"-I{ROOT}/include"]


@pytest.mark.parametrize(("language", "standard"), [("c", "c11"), ("c++", "c++11")])
def test_each_header_stands_alone(language, standard):
    headers = sorted((ROOT / "include/graph").glob("*.h"))
    assert headers
    subprocess.run(
        ["gcc", "-x", language, f"-std={standard}", "-pedantic", *STRICT, "-fsyntax-only", *headers], check=True
    )


def test_the_headers_may_stand_in_a_block_of_c_linkage():
    source = 'extern "C" {\n#include <graph/rvgraph.h>\n}\n'
    subprocess.run(["g++", "-xc++", *STRICT, "-fsyntax-only", "-"], input=source, text=True, check=True)


@pytest.mark.parametrize("options", [["-std=c++11"], ["-std=c++20", "-pedantic", "-fsanitize=address"]])
def test_a_cpp_program_uses_the_macros(tmp_path, options):
    """The sanitizer would see an array that is gone with its statement."""
    library = [f"-L{ROOT}/build/host", f"-Wl,-rpath,{ROOT}/build/host", "-lrvgraph"]
    subprocess.run(
        ["g++", *options, *STRICT, ROOT / "tests/client.cpp", *library, "-o", tmp_path / "client"], check=True
    )
    assert subprocess.check_output([tmp_path / "client"], text=True).split() == ["2", "-2", "4", "-4", "6", "-6"]

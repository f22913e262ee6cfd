"""Includes run one way."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
BACKEND = {"backend_dnnl", "graph", "primitives", "cpu", "base"}
# The other folders of src/ that each may include. All may include the public API.
BELOW = {
    "base": set(),
    "graph": {"base"},
    "cpu": {"base"},
    "primitives": {"cpu", "base"},
    "backend_dnnl": BACKEND,
    "explain": {"archive", *BACKEND},
    "archive": BACKEND,
    "import": set(),
    "doctor": {"explain", "archive", *BACKEND},
    "cli": {"doctor/doctor.h"},
}
# Plumbing that is built on the public API alone. The importers, the program and the integrations may include it too.
PLUMBING = [
    ROOT / "src/base" / name for name in ("arena.h", "file_bytes.h", "spelling.h", "timing.h", "util.h", "wildcard.h")
]
C_LIBRARY = {"stdbool.h", "stddef.h", "stdint.h", "stdio.h"}


def includes(folder):
    """Each (file, name, the file of the project that the name stands for or None)."""
    for file in sorted(folder.rglob("*")):
        if file.suffix in {".c", ".h", ".cpp", ".def"}:
            for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text(), re.MULTILINE):
                places = (file.parent / name, ROOT / "include" / name, ROOT / "src" / name)
                yield file, name, next((place.resolve() for place in places if place.exists()), None)


def trespasses(folder, below, plumbing=()):
    allowed = [folder, ROOT / "include", *(ROOT / "src" / layer for layer in below), *plumbing]
    return [
        f"{file.relative_to(ROOT)} includes {name}"
        for file, name, found in includes(folder)
        if found and not any(found.is_relative_to(place) for place in allowed)
    ]


@pytest.mark.parametrize("layer", [path.name for path in (ROOT / "src").iterdir() if path.is_dir()])
def test_a_layer_includes_only_those_below_it(layer):
    assert trespasses(ROOT / "src" / layer, BELOW[layer], PLUMBING) == []


def test_clients_include_only_the_public_api():
    assert trespasses(ROOT / "examples", []) == []
    assert trespasses(ROOT / "integrations", [], PLUMBING) == []


def test_the_plumbing_includes_only_the_public_api():
    found = {place for file, _, place in includes(ROOT / "src/base") if file in PLUMBING and place}
    assert found and all(place.is_relative_to(ROOT / "include") for place in found)


def test_the_public_api_includes_only_itself_and_the_c_library():
    assert trespasses(ROOT / "include", []) == []
    assert {name for _, name, found in includes(ROOT / "include") if not found} <= C_LIBRARY


def test_a_trespass_is_seen():
    assert trespasses(ROOT / "src/primitives", ["base"])

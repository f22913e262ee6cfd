"""Building the C++ programs of this folder."""

import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
HEADERS = ROOT / "build/headers"
COMPILERS = {
    "host": ["g++"],
    "rv64": ["riscv64-linux-gnu-g++", "-static-libstdc++", "-static-libgcc"],
}


def onednn_library():
    library = ROOT / "build/onednn/lib/libdnnl.so"
    if not library.exists():
        pytest.skip("oneDNN itself comes from conda-forge, which needs micromamba")
    return library


def build(source, preset, folder, library=None, options=()):
    """The command that runs it, linked with the preset's librvgraph_dnnl unless `library` is given."""
    library = library or ROOT / "build" / preset / "librvgraph_dnnl.so"
    linking = [library, f"-Wl,-rpath,{library.parent},--allow-shlib-undefined", "-o", folder / "program"]
    subprocess.run([*COMPILERS[preset], *options, f"-I{HEADERS}", HERE / source, *linking], check=True)
    return [*([ROOT / "scripts/emulate"] if preset == "rv64" else []), folder / "program"]

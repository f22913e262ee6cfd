"""Users' programs, outside the checkout, against the .deb files that scripts/test-package makes."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TINY = ROOT / "examples/ahead_of_time"
DIGITS = ROOT / "examples/digits"


def call(*words, **options):
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def unpack(preset, tmp_path_factory):
    folder = tmp_path_factory.mktemp(preset)
    (package,) = (ROOT / "build" / preset).glob("*.deb")
    call("dpkg-deb", "--extract", package, folder)
    return folder / "usr", call("dpkg-deb", "--field", package, "Architecture").strip()


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return unpack("host", tmp_path_factory)[0]


@pytest.fixture
def project(tmp_path):
    for source in Path(__file__).with_name("CMakeLists.txt"), *DIGITS.glob("*.[ch]"), *TINY.glob("*.[ch]"):
        shutil.copy(source, tmp_path)
    return tmp_path


def check_classifier(*command, **options):
    right, total = map(int, re.findall(r"(\d+) of (\d+)", call(*command, *classifier_arguments(), **options))[-1])
    assert right > 0.9 * total


def classifier_arguments():
    return DIGITS / "digits.onnx", DIGITS / "held_out.csv"


def build_and_run(project, rvgraph, *options):
    call("cmake", "-G", "Ninja", "-B", "build", *options, cwd=project)
    call("cmake", "--build", "build", cwd=project)
    call(rvgraph, "compile", TINY / "tiny.onnx", "--shape", "image=1x3x8x8", "-o", "tiny.rvg", cwd=project)
    for form in "", "_static":
        check_classifier(project / f"build/with_rvgraph{form}")
        assert call(project / f"build/with_runtime{form}", cwd=project) == (TINY / "expected.txt").read_text()


def test_find_package(prefix, project):
    build_and_run(project, prefix / "bin/rvgraph", f"-DCMAKE_PREFIX_PATH={prefix}")


def test_fetch_content(project):
    revision = call("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    program = project / "build/_deps/rvgraph-build/rvgraph"
    build_and_run(project, program, f"-Drepository={ROOT.as_uri()}", f"-Drevision={revision}")


@pytest.mark.parametrize("is_static", [False, True])
def test_pkg_config(prefix, project, is_static):
    env = {**os.environ, "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    flags = call("pkg-config", "--cflags", "--libs", *["--static"] * is_static, "rvgraph", env=env).split()
    if is_static:
        flags[flags.index("-lrvgraph")] = "-l:librvgraph.a"
    call("cc", "classify.c", *flags, "-o", "classify", cwd=project)
    check_classifier(project / "classify", env={} if is_static else {"LD_LIBRARY_PATH": f"{prefix}/lib"})


def test_the_riscv64_package_runs(project, tmp_path_factory):
    prefix, architecture = unpack("rv64", tmp_path_factory)
    assert architecture == "riscv64"
    assert "rvv" in call(
        ROOT / "scripts/emulate", prefix / "bin/rvgraph", "explain", ROOT / "tests/archive/version_1.rvg"
    )
    flags = f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib,--allow-shlib-undefined"
    call("riscv64-linux-gnu-gcc", "classify.c", *flags, "-lrvgraph", "-o", "classify", cwd=project)
    check_classifier(ROOT / "scripts/emulate", project / "classify")


def test_libraries_export_the_api_and_nothing_else(prefix):
    def exported(name):
        listing = call("nm", "-jD" if ".so" in name else "-jg", "--defined-only", prefix / "lib" / name)
        return {line for line in listing.split() if not line.endswith(":")}

    text = "".join(header.read_text() for header in (prefix / "include/graph").iterdir())
    declared = set(re.findall(r"RVG_API[^;(#]*?(rvg_\w+)\(", text))
    assert exported("librvgraph.so.0.1") == exported("librvgraph.a") == declared
    assert set() < exported("librvgraph_runtime.so.0.1") == exported("librvgraph_runtime.a") < declared


def test_the_manual_page_has_every_command(prefix):
    page = subprocess.run(
        ["groff", "-man", "-ww", "-Tascii", "-P-cbu", prefix / "share/man/man1/rvgraph.1"],
        capture_output=True,
        text=True,
    )
    assert page.stderr == ""
    for words in "rvgraph compile MODEL", "rvgraph patterns suggest MODEL", "--emit rvg|asm", "RVGRAPH_VERBOSE":
        assert words in page.stdout

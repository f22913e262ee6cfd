"""Checks and times cases: on the meter, or by the real clock on a RISC-V machine."""

import json
import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx
import onnxruntime
from cases import Case

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
ON_BOARD = platform.machine() == "riscv64"
HOST_PROGRAM = BUILD / "host/rvgraph"
PROGRAM = HOST_PROGRAM if ON_BOARD else BUILD / "rv64/rvgraph"
WARMUP, RUNS = (3, 21) if ON_BOARD else (1, 1)  # the meter is deterministic

Words = list[str | Path]
Report = dict[str, Any]
Item = TypeVar("Item")


class WrongResultError(Exception):
    pass


def meter(*options: str, sysroot: Path = BUILD / "sysroot") -> Words:
    return [] if ON_BOARD else [ROOT / "bench/meter/k1-run", "--sysroot", sysroot, *options]


def output_of(words: Words, **environment: str) -> str:
    return subprocess.run(words, stdout=subprocess.PIPE, check=True, text=True, env=os.environ | environment).stdout


@cache
def folder_of(case: Case) -> Path:
    """Holds model.onnx and an .npy file for each input."""
    folder = BUILD / "bench" / "".join(letter if letter.isalnum() else "_" for letter in case.name)
    (folder / "inputs").mkdir(parents=True, exist_ok=True)
    model, inputs = case.build()
    onnx.save(model, folder / "model.onnx")
    if case.dump:
        (folder / "graph.json").write_text(case.dump)
    for name, values in inputs.items():
        np.save(folder / "inputs" / name, values)
    return folder


def arguments(case: Case) -> Words:
    inputs = [f"--input={file.stem}={file}" for file in folder_of(case).glob("inputs/*.npy")]
    if case.target and not ON_BOARD:
        return [compiled(case, case.target), *inputs]
    return [folder_of(case) / ("graph.json" if case.dump else "model.onnx"), *inputs, *case.options]


def onnx_runtime_session(case: Case, *, optimise: bool) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(folder_of(case) / "model.onnx", options)


def onnx_runtime(case: Case, *, optimise: bool) -> Callable[[], Any]:
    session = onnx_runtime_session(case, optimise=optimise)
    inputs = {file.stem: np.load(file) for file in folder_of(case).glob("inputs/*.npy")}
    return lambda: session.run(["y"], inputs)[0]


def check(case: Case, program: Words) -> None:
    path = folder_of(case) / "y.npy"
    output_of([*program, "run", *arguments(case), "--threads=1", f"--output={2 if case.dump else 'y'}={path}"])
    got, expected = np.load(path), onnx_runtime(case, optimise=False)()
    allowed = 1 if expected.dtype == np.int8 else case.tolerance * np.abs(expected).max()
    if got.shape != expected.shape or not np.abs(got.astype(np.float64) - expected).max() <= allowed:
        raise WrongResultError(f"{case.name}: the result differs from ONNX Runtime's")


def bench(case: Case, program: Words, threads: int = 1, warmup: int = WARMUP, runs: int = RUNS) -> Report:
    options = [f"--threads={threads}", f"--warmup={warmup}", f"--runs={runs}", "--format=json"]
    report: Report = json.loads(output_of([*program, "bench", *arguments(case), *options]))
    return report


def core_of(case: Case) -> list[str]:
    return ["--ime"] if "xsmtvdot" in case.target else []


@cache
def timed(case: Case) -> Report:
    """The report of `rvgraph bench` on one core, once the result has been found right.

    Without the cycle model, only `--ime` makes the meter report the K1's extensions.
    """
    check(case, [*meter("--plain", "--ime"), PROGRAM] if case.target else [*meter("--plain"), PROGRAM])
    return bench(case, [*meter(*core_of(case)), PROGRAM])


def harsh_us(case: Case) -> float:
    return float(bench(case, [*meter("--harsh", *core_of(case)), PROGRAM])["median_us"])


def instructions(case: Case) -> float:
    """At VLEN 128, where the meter counts a nanosecond for each."""
    return 1000 * float(bench(case, [*meter("--count", "--vlen", "128"), PROGRAM])["median_us"])


def openblas_kernels() -> dict[str, str]:
    """The environment that gives OpenBLAS its fastest ones."""
    has_kernels = "zvl256b" in output_of([*meter("--plain"), PROGRAM, "support"])
    return {"OPENBLAS_CORETYPE": "RISCV64_ZVL256B"} if has_kernels else {}


def openblas_us(shape: tuple[int, int, int]) -> float:
    words = [*meter(sysroot=BUILD / "openblas"), BUILD / "openblas_gemm", *map(str, (*shape, WARMUP, RUNS))]
    return float(output_of(words, **openblas_kernels()))


def pytorch_us(networks: list[str]) -> list[list[float]]:
    """Each one's times in Debian's PyTorch for riscv64, which is large, and so is installed only here."""
    if not networks:
        return []
    subprocess.run([ROOT / "scripts/build", "riscv-python"], stdout=sys.stderr, check=True)
    root = BUILD / "riscv-python"
    words: Words = [*meter("--late", sysroot=root), root / "usr/bin/python3", ROOT / "bench/torch_networks.py"]
    words += [str(WARMUP - 1), str(RUNS)]  # checking the results is one warm-up
    lines = output_of([*words, *networks], **openblas_kernels()).splitlines()
    return list(map(json.loads, lines))


def host_us(case: Case, rounds: int = 25, runs: int = 5) -> list[float]:
    """ONNX Runtime, and the portable kernels on one and two threads.

    A shared machine's speed drifts, so they take turns, and each has the median of its turns.
    """
    run = onnx_runtime(case, optimise=True)

    def run_us() -> float:
        started = time.perf_counter()
        run()
        return 1e6 * (time.perf_counter() - started)

    def one_round() -> list[float]:
        ours = [bench(case, [HOST_PROGRAM], threads, 1, runs)["median_us"] for threads in (1, 2)]
        return [statistics.median(run_us() for _ in range(runs)), *ours]

    check(case, [HOST_PROGRAM])
    return [statistics.median(times) for times in zip(*(one_round() for _ in range(rounds)), strict=True)]


def explain_seconds(cases: list[Case], rounds: int = 5) -> list[float]:
    """The whole program's time to import, partition, lower and report each case for RVV. They take turns."""

    def seconds(case: Case) -> float:
        words: Words = [HOST_PROGRAM, "explain", folder_of(case) / "model.onnx", "--target=rv64gcv_zvl256b"]
        started = time.perf_counter()
        subprocess.run([*words, "--format=json"], stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - started

    turns = [[seconds(case) for case in cases] for _ in range(rounds)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


@cache
def compiled(case: Case, target: str) -> Path:
    path = folder_of(case).with_suffix(f".{target.partition(':')[0]}.rvg")
    output_of(
        [HOST_PROGRAM, "compile", folder_of(case) / "model.onnx", f"--target={target}", *case.options, "-o", path]
    )
    return path


def from_file(case: Case) -> tuple[Report, int]:
    """The report of `rvgraph bench` on the case's .rvg file, which the host compiles, and that file's size."""
    path = compiled(case, "native" if ON_BOARD else "rv64gcv_zvl256b")
    words: Words = [*meter(), PROGRAM, "bench", path, "--threads=1", "--warmup=0", "--runs=1", "--format=json"]
    return json.loads(output_of(words)), path.stat().st_size


def extra_memory(case: Case) -> int:
    """This machine's peak, in bytes, for a run from a .rvg file, less the file and the scratch."""
    path = compiled(case, "native")
    peak = path.with_suffix(".peak")
    words: Words = [HOST_PROGRAM, "bench", path, "--threads=1", "--runs=1", "--format=json"]
    scratch: int = json.loads(output_of(["time", "-f%M", "-o", peak, *words]))["scratchpad_bytes"]
    return 1024 * int(peak.read_text()) - path.stat().st_size - scratch


def each(measure: Callable[[Case], Item], cases: Iterable[Case], jobs: int) -> list[Item]:
    """Modelled runs do not disturb one another, so they may overlap."""
    cases = list(cases)
    for case in cases:
        folder_of(case)
    with ThreadPoolExecutor(1 if ON_BOARD else jobs) as pool:
        return list(pool.map(measure, cases))

import json
import os
import re
import resource
import subprocess

import pytest
from conftest import BUILD, ROOT, RUNNER

QUICK = "doctor", "--runs", "1", "--warmup", "0"
# For each test, a kernel of the family that it is there for.
FAMILIES = {
    "elementwise": "eltwise",
    "elementwise f16": "eltwise",
    "softmax": "softmax_sum",
    "transpose": "pack",
    "nonzero": "nonzero",
    "matmul": "gemm_f32",
    "matrix by vector": "dots",
    "matmul f16": "gemm_f16_f32",
    "matmul f16 sums": r"gemm_f16_\d",
    "matmul int8": "gemm_int8",
    "matmul int8 ime": "gemm_ime",
    "requantising": "^gemm_int8",
    "requantising ime": "^pack_planes gemm_ime",
    "4-bit weights": "weight_only",
    "4-bit rounded": "rounded_coarse",
    "4-bit rounded ime": "gemm_ime_scaled",
    "convolution": "gemm_f32",
    "convolution int8 ime": "gemm_ime",
    "winograd": "inputs_down",
    "depthwise": "depthwise",
    "depthwise f16": "depthwise",
    "depthwise int8": "depthwise",
    "max pooling int8": "byte_maximum",
    "attention": "attention_keys",
    "attention, one query": "attention_keys",
}


def test_it_passes_here_on_the_cpus_that_it_may_use(rvgraph):
    cpus = sorted(os.sched_getaffinity(0))[-2:]
    text = rvgraph(*QUICK, preexec_fn=lambda: os.sched_setaffinity(0, cpus))
    assert text.endswith("\npassed\n") and re.search(r"^winograd +passed$", text, re.M)
    assert re.search(rf"^cpus +{'[-,]'.join(map(str, cpus))} of", text, re.M)
    assert re.search(r"^target +(\S+), because", text, re.M)[1] == rvgraph.json("support")["target"]
    assert re.search(rf"^copy memory +[\d.]+ +[\d.]+ +{min(len(cpus), threads_of(text))}  GB/s$", text, re.M)


def threads_of(text):
    return int(re.search(r"^threads +(\d+)$", text, re.M)[1])


@pytest.mark.skipif(not RUNNER, reason="it needs the cycle model")
def test_on_a_k1_it_reaches_every_family_and_finds_the_published_speeds():
    meter = ROOT / "bench/meter/k1-run", "--ime", "--sysroot", ROOT / "build/sysroot"
    report = json.loads(subprocess.check_output([*meter, BUILD / "rvgraph", *QUICK, "--threads=1", "--format=json"]))
    assert report["passed"] and report["findings"]["target"]["value"] == "rv64gcv_zvfh_zvl256b_xsmtvdot:x60"
    kernels = {name: test["kernels"] for name, test in report["known_answers"].items() if test["result"] == "passed"}
    assert kernels.keys() == FAMILIES.keys()
    assert [name for name, kernel in FAMILIES.items() if not re.search(kernel, kernels[name])] == []

    # For each cycle of 1.6 GHz: operations, or bytes.
    published = {"f32": 16, "f16": 16, "f16 sums": 32, "int8": 32, "int16": 16, "int8 ime": 256}
    published |= {"read L1": 15.9, "read memory": 4.7}
    measured = {name: report["speeds"][name]["one_core"] / 1.6 for name in published}
    assert measured == pytest.approx(published, rel=0.15)


@pytest.mark.skipif(bool(RUNNER) or "sanitize" in BUILD.name, reason="emulators and sanitizers need address space")
def test_a_failure_is_reported_and_exits_with_1(rvgraph, tmp_path):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (200 << 20, 200 << 20))

    with open(tmp_path / "report.json", "w") as out:
        message = rvgraph(*QUICK, "--threads=1", "--format=json", stdout=out, status=1, preexec_fn=limit_memory)
    report = json.loads((tmp_path / "report.json").read_text())
    assert "checks failed" in message and not report["passed"]
    assert "cannot map" in report["speeds"]["read memory"]["why"] and report["speeds"]["f32"]["one_core"] > 0

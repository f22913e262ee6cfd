"""Measures the tables of docs/performance.md."""

import argparse
import csv
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import measure
import op_table
from cases import ATTENTIONS, GEMM_SHAPES, NARROW, NEIGHBOURS, NETWORKS, PRUNED, TRAINING_AND_RECURRENT, WORKLOADS, Case
from chart import bar_chart
from large_graphs import LAYERS, large_graph
from measure import ON_BOARD, ROOT, Report
from networks import in_type

PAGE = ROOT / "docs/performance.md"
PEERS = {row["workload"]: row for row in csv.DictReader((ROOT / "bench/peers.tsv").open(), delimiter="\t")}
NETWORK_PEERS = list(csv.DictReader((ROOT / "bench/network_peers.tsv").open(), delimiter="\t"))
PEER_NAMES = {"onednn": "oneDNN", "xnnpack": "XNNPACK", "ncnn": "ncnn"}
L2_BYTES, L2_BYTES_PER_US, DRAM_BYTES_PER_US = 512 << 10, 12_200, 7_200  # the best peer's on relu_64k and gemv
PEAK_GFLOPS = 25.6
LARGE_STEP = 0.01  # of a network's time


@dataclass
class Run:
    only: str
    jobs: int
    write: bool

    def wants(self, name: str) -> bool:
        return bool(re.search(self.only, name))

    def workloads(self, names: Iterable[str]) -> list[Case]:
        return [WORKLOADS[name] for name in names if self.wants(name)]

    def timed(self, cases: Iterable[Case]) -> dict[Case, Report]:
        distinct = list(dict.fromkeys(cases))
        return dict(zip(distinct, measure.each(measure.timed, distinct, self.jobs), strict=True))


def table(heading: str, rows: list[str]) -> str:
    lines = [heading, "--- |" + " ---: |" * (heading.count("|") - 1) + " ---:", *rows]
    return "".join(f"| {line} |\n" for line in lines) if rows else ""


def ratio(value: float) -> str:
    return f"{value:.2f}x"


def means(speedups: dict[str, float]) -> str:
    f32 = [speedup for name, speedup in speedups.items() if "int8" not in name]
    if not f32:
        return ""
    return f"\nGeometric mean of the {len(f32)} f32 workloads: {ratio(geometric_mean(f32))}.\n"


def networks(run: Run) -> str:
    """whole networks in each type against the fastest peer, under both readings of the memory system"""
    peer_of = {in_type(row["network"], row["type"]): row for row in NETWORK_PEERS}
    reports = run.timed(case for case in peer_of if run.wants(case.name))
    rows, speedups = [], {}
    for case, harsh in zip(reports, measure.each(measure.harsh_us, reports, run.jobs), strict=True):
        peer, us = peer_of[case], reports[case]["median_us"]
        speedups[f"{peer['network']}, {peer['type']}"] = speedup = float(peer["us"]) / us
        usual = f"{us / 1000:.1f} | {float(peer['us']) / 1000:.1f} | {ratio(speedup)}"
        harsh_speedup = "-" if peer["harsh_us"] == "-" else ratio(float(peer["harsh_us"]) / harsh)
        names = f"`{peer['network']}` | {peer['type']} | {peer['peer']}"
        rows.append(f"{names} | {usual} | {harsh / 1000:.1f} | {harsh_speedup}")
    if run.write:
        title = "Speed-up over the fastest peer (modelled, one SpacemiT K1 core)"
        PAGE.with_suffix(".svg").write_text(bar_chart(title, speedups))
    return table("Network | Type | Peer | rvgraph, ms | Peer, ms | Speed-up | Harsh, ms | Harsh speed-up", rows)


def peers(run: Run) -> str:
    """the workloads against oneDNN, XNNPACK, ncnn and OpenBLAS"""
    rows, speedups = [], {}
    for case, report in run.timed(run.workloads(PEERS)).items():
        name, us, peer = case.name, report["median_us"], PEERS[case.name]
        speedups[name] = float(peer["best_us"]) / us
        times = " | ".join("-" if (cell := peer[f"{key}_us"]) == "-" else f"{float(cell):,.0f}" for key in PEER_NAMES)
        openblas = f"{measure.openblas_us(GEMM_SHAPES[name]):,.0f}" if name in GEMM_SHAPES else "-"
        peak = "-" if peer["floor_us"] == "-" else f"{float(peer['floor_us']) / us:.0%}"
        speedup = ratio(speedups[name])
        rows.append(f"`{name}` | {us:,.0f} | {times} | {speedup} | {peak} | {openblas}")
    heading = f"Workload | rvgraph | {' | '.join(PEER_NAMES.values())} | Speed-up | Of FMA peak | OpenBLAS"
    return table(heading, rows) + means(speedups)


def instructions(run: Run) -> str:
    """instructions at VLEN 128 against the peer with the fewest"""
    cases = run.workloads(name for name, peer in PEERS.items() if peer["best_insn_vlen128"] != "-" and not ON_BOARD)
    rows, ratios = [], {}
    for case, count in zip(cases, measure.each(measure.instructions, cases, run.jobs), strict=True):
        fewest = int(PEERS[case.name]["best_insn_vlen128"])
        ratios[case.name] = fewest / count
        rows.append(f"`{case.name}` | {count:,.0f} | {fewest:,} | {ratio(fewest / count)}")
    return table("Workload | rvgraph | Fewest of a peer | Ratio", rows) + means(ratios)


def gflops(report: Report) -> float:
    return float(sum(step["flops"] for step in report["steps"]) / report["median_us"] / 1000)


def is_memory_bound(case: Case, report: Report) -> bool:
    """Whether reading the weights and inputs and writing the output, once each, takes two thirds of the time."""
    size = sum(file.stat().st_size for file in measure.folder_of(case).rglob("*.*"))
    return bool(size / (L2_BYTES_PER_US if size <= L2_BYTES else DRAM_BYTES_PER_US) >= 2 / 3 * report["median_us"])


def shapes(run: Run) -> str:
    """layers in awkward shapes against their round neighbours"""
    pairs = [(base, case) for base, cases in NEIGHBOURS.items() for case in (base, *cases) if run.wants(case.name)]
    reports, rows = run.timed(case for pair in pairs for case in pair), []
    for base, case in pairs:
        report = reports[case]
        share, bound = gflops(report) / gflops(reports[base]), is_memory_bound(case, report)
        verdict = f"{share:.0%}{' (memory)' if bound else ''}"
        name, verdict = (f"*{case.name}*", "round") if case is base else (case.name, verdict)
        rows.append(f"{name} | {report['median_us']:,.0f} | {gflops(report):.2f} | {verdict}")
    return table("Layer | Time | GFLOPS | Of the round layer", rows)


def against_bases(run: Run, bases: dict[Case, Case]) -> list[str]:
    """A row for each case, against its base."""
    pairs = [pair for pair in bases.items() if run.wants(pair[0].name)]
    reports, rows = run.timed(case for pair in pairs for case in pair), []
    for case, base in pairs:
        us, base_us = reports[case]["median_us"], reports[base]["median_us"]
        rows.append(f"{case.name} | {us:,.0f} | {base_us:,.0f} | {ratio(base_us / us)}")
    return rows


def types(run: Run) -> str:
    """products in f16 and int4 against our own f32"""
    rows = against_bases(run, {case: WORKLOADS[base] for case, base in NARROW.items()})
    return table("Workload | Time | In f32 | Speed-up", rows)


def sparse(run: Run) -> str:
    """pruned weights against dense ones"""
    return table("Workload | Time | Dense | Speed-up", against_bases(run, PRUNED))


def layers(run: Run) -> str:
    """backward convolutions, LSTM and GRU against the FMA peak"""
    rows = []
    for case, report in run.timed(case for case in TRAINING_AND_RECURRENT if run.wants(case.name)).items():
        rows.append(f"{case.name} | {report['median_us']:,.0f} | {gflops(report) / PEAK_GFLOPS:.0%}")
    return table("Layer | Time | Of FMA peak", rows)


def caches(run: Run) -> str:
    """attention over a cache against the speeds of memory and arithmetic"""
    wanted, rows = {attention.case(): attention for attention in ATTENTIONS}, []
    for case, report in run.timed(case for case in wanted if run.wants(case.name)).items():
        attention, us = wanted[case], report["median_us"]
        speed = "-" if attention.is_prompt else f"{attention.cache_bytes() / us / 1000:.1f}"
        rows.append(f"{case.name} | {us:,.0f} | {speed} | {attention.flops() / us / 1000 / PEAK_GFLOPS:.0%}")
    return table("Attention | Time | GB/s | Of FMA peak", rows)


def scratch(run: Run) -> str:
    """scratch against live tensors, and the balance over 8 threads"""
    rows = []
    for case, report in run.timed(run.workloads(NETWORKS)).items():
        tiles, live, steps = report["tile_bytes"], report["live_bytes"], report["steps"]
        tensors = report["scratchpad_bytes"] - tiles
        worst = min(step["balance_8"] for step in steps if step["median_us"] >= LARGE_STEP * report["median_us"])
        whole = sum(step["median_us"] for step in steps) / sum(step["median_us"] / step["balance_8"] for step in steps)
        memory = f"{live // 1024:,} | {tensors // 1024:,} | {ratio(tensors / live)} | {tiles // 1024:,}"
        rows.append(f"`{case.name}` | {memory} | {whole:.0%} | {worst:.0%}")
    return table("Network | Live, KiB | Planned, KiB | Ratio | Tiles, KiB | Balance | Of the worst large step", rows)


def loading(run: Run) -> str:
    """start-up from ONNX and from a compiled file"""
    rows = []
    for case, imported in run.timed(run.workloads(["mobilenet_v2"])).items():
        (loaded, size), extra = measure.from_file(case), measure.extra_memory(case)
        time, memory = f"{loaded['load_us']:,.0f}", f"{extra // 1024:,}"
        rows.append(f"`{case.name}` | {imported['load_us']:,.0f} | {time} | {size // 1024:,} | {memory}")
    return table("Network | From ONNX | From .rvg | File, KiB | Other memory, KiB", rows)


def pytorch(run: Run) -> str:
    """torch.compile against eager mode, in Debian 13's PyTorch for riscv64"""
    names, rows = list(filter(run.wants, ["resnet10", "minilm_layer"])), []
    for name, times in zip(names, measure.pytorch_us(names), strict=True):
        eager, *compiled = (us / 1000 for us in times)
        rows.append(f"`{name}` | {eager:,.1f} | " + " | ".join(f"{ms:,.1f} ({ratio(eager / ms)})" for ms in compiled))
    return table("Network | Eager, ms | Compiled, ms | With `freeze`, ms", rows)


def on_this_machine(text: str) -> str:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return text and f"{text}\nMeasured on {cpu[1] if cpu else os.uname().machine}, {os.cpu_count()} CPUs.\n"


def host(run: Run) -> str:
    """the portable kernels against ONNX Runtime on this machine, which should be idle"""
    rows = []
    for case in run.workloads([] if ON_BOARD else ["resnet18", "minilm_layer"]):
        peer, one, two = (us / 1000 for us in measure.host_us(case))
        times = f"{peer:.1f} | {one:.1f} | {ratio(one / peer)} | {two:.1f} | {ratio(one / two)}"
        rows.append(f"`{case.name}` | {times}")
    return on_this_machine(table("Network | ONNX Runtime, ms | rvgraph, ms | Ratio | Two threads, ms | Speed-up", rows))


def large(run: Run) -> str:
    """`explain` on graphs of 9,000 and 90,000 ops, on this machine, which should be idle"""
    rows = []
    for form in filter(run.wants, LAYERS):
        tenth, whole = measure.explain_seconds([large_graph(form, 9_000), large_graph(form, 90_000)])
        rows.append(f"{form} | {tenth:.2f} | {whole:.2f} | {ratio(whole / tenth)}")
    return on_this_machine(table("Form | 9,000 ops, s | 90,000 ops, s | Ratio", rows))


def ops(run: Run) -> str:
    """each operator in both layouts against one pass over its bytes; --write updates bench/ops.md"""
    rows = op_table.measure_rows(run.wants, run.jobs)
    text = table("Operator | One pass | NCHW | Speed | NHWC | Speed | Steps", rows)
    return text if run.only else f"{text}\nNot timed here: {', '.join(op_table.untimed_operators())}.\n"


TABLES: dict[str, Callable[[Run], str]] = {
    make.__name__: make
    for make in (
        networks,
        peers,
        instructions,
        shapes,
        types,
        sparse,
        layers,
        caches,
        scratch,
        loading,
        pytorch,
        host,
        large,
        ops,
    )
}


def write_table(name: str, text: str) -> None:
    page = ROOT / "bench/ops.md" if name == "ops" else PAGE
    before, opening, rest = page.read_text().partition(f"<!-- {name} -->\n")
    page.write_text(before + opening + text + rest[rest.index("<!-- end -->") :])


def main() -> None:
    listing = "tables:\n" + "\n".join(f"  {name:14}{make.__doc__}" for name, make in TABLES.items())
    parser = argparse.ArgumentParser(
        "scripts/bench", description=__doc__, epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="*", metavar="TABLE", help="default: all")
    parser.add_argument("--only", default="", metavar="REGEX", help="measure only the rows whose names match")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="modelled runs at a time")
    parser.add_argument("--write", action="store_true", help="also update docs/performance.md and its chart")
    args = parser.parse_args()
    if set(args.tables) - set(TABLES):
        parser.error(f"the tables are {', '.join(TABLES)}")
    if args.write and (args.only or ON_BOARD):
        parser.error("--write needs whole tables of modelled times")
    if ON_BOARD:
        print("rvgraph's and OpenBLAS's times are this machine's. The other peers' are modelled, for a SpacemiT K1.")
    for name in args.tables or TABLES:
        try:
            text = TABLES[name](Run(args.only, args.jobs, args.write))
        except (measure.WrongResultError, subprocess.CalledProcessError) as error:
            sys.exit(str(error))
        if text:
            print(f"\n## {name}\n\n{text}", end="", flush=True)
        if args.write:
            write_table(name, text)


if __name__ == "__main__":
    main()

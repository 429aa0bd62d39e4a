"""The same networks in ns-2 and ns-3, where they are installed (Debian: ns2, libns3-dev)."""

import functools
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.common import (
    DUMBBELL,
    FEW,
    MANY,
    NEARBY,
    THOUSAND,
    Run,
    Shape,
    Table,
    launch,
    simulate,
)
from reference import run_cases

TCL = Path(run_cases.__file__).with_name("dumbbell.tcl")
NS3_PACKETS = 100_000  # ns-3 runs only the start of each shape


def ns2(shape: Shape) -> Run | None:
    if not shutil.which("ns"):
        return None
    process = min((launch("ns", TCL, *shape) for _ in range(2)), key=lambda run: run.cpu_s)
    packets, ip_mbps = process.output.split()
    return Run(process.cpu_s, int(packets), float(ip_mbps) * 1448 / 1500)


@functools.cache
def _has_ns3() -> bool:
    try:
        run_cases.build()
    except (OSError, subprocess.CalledProcessError):
        print("ns-3 is left out: it needs g++ and libns3-dev.", file=sys.stderr)
        return False
    return True


def ns3(shape: Shape) -> Run | None:
    if not _has_ns3():
        return None
    flows = f"newreno:{shape.rtt_ms}:{shape.flows}:0:1:0"
    options = {"link": f"{shape.mbps}:{shape.seconds}", "buffer": shape.buffer, "flows": flows}
    options |= {"duration": shape.seconds, "warmup": 0}
    process = launch(run_cases.BINARY, *(f"--{key}={value}" for key, value in options.items()))
    figures = json.loads(process.output)
    return Run(process.cpu_s, figures["packets"], figures["goodput_mbps"])


def packets() -> Table:
    """Millions of packets per CPU second, with goodput in Mbps in brackets."""

    def speed(run: Run | None) -> str | None:
        return run and f"{1e3 / run.ns_per_packet:.3g} ({run.goodput_mbps:.1f})"

    def rows() -> Iterator[list[Any]]:
        for shape in (FEW, MANY, THOUSAND, *NEARBY):
            start = shape._replace(seconds=round(NS3_PACKETS * 0.012 / shape.mbps, 2))
            ours = simulate(shape.scenario(), repeats=5)
            others = [ns2(shape), None if shape in NEARBY else ns3(start)]
            ratios = [other and other.ns_per_packet / ours.ns_per_packet for other in others]
            yield [shape.label, *map(speed, [ours, *others]), *ratios]

    return ["flows, link", "dumbbell", "ns-2", "ns-3", "times ns-2", "times ns-3"], rows()


def process() -> Table:
    """Whole processes, beside ns-3 on the network of `qtcp-fixed`."""
    with tempfile.TemporaryDirectory() as cache:
        command = [*DUMBBELL, "run", "qtcp-fixed", "--json"]
        first, *later = (launch(*command, DUMBBELL_CACHE=cache) for _ in range(6))
    runs = {"`dumbbell run qtcp-fixed`, first": first, "`dumbbell run qtcp-fixed`": min(later)}
    rows = [
        [name, run.wall_s, json.loads(run.output)["goodput_mbps"]] for name, run in runs.items()
    ]
    rows.append(
        ["`dumbbell --help`", min(launch(*DUMBBELL, "--help") for _ in range(3)).wall_s, None]
    )
    if peer := ns3(FEW):
        rows.append(["ns-3, NewReno", peer.cpu_s, peer.goodput_mbps])
    shares = [[*row, peer and f"1/{peer.cpu_s / row[1]:.1f}"] for row in rows]
    return ["process", "seconds", "goodput, Mbps", "of ns-3's time"], shares

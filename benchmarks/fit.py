"""How well and how fast `dumbbell fit` rebuilds a path.

`sudo .venv/bin/python -m benchmarks.fit [FOLDER]` keeps the real runs in that folder, and repeats
only those that are missing or whose sender's policy has changed.
"""

import hashlib
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean, median
from typing import Any

import dumbbell
from benchmarks import random_paths
from benchmarks.common import DUMBBELL, Table, print_table
from benchmarks.growth import cost
from dumbbell.errors import DumbbellError

SEEDS = range(1000, 1020)  # no estimator was developed on these
SENDERS = ("bbr", "qtcp_plus")
FIGURES = ("goodput_mbps", "rtt_mean_ms")
SIMULATED_SEEDS = (1, 2, 3)
AT_ONCE = 6
CLOSE = 0.15
TSHARK_FIELDS = (
    "frame.time_epoch ip.src ip.dst tcp.srcport tcp.dstport tcp.seq_raw tcp.ack_raw tcp.flags "
    "tcp.len tcp.options.mss_val tcp.options.timestamp.tsval tcp.options.timestamp.tsecr "
    "tcp.options.sack_le tcp.options.sack_re"
)


def _version(sender: str) -> str:
    policy = Path(dumbbell.__file__).with_name("policies") / f"{sender}.npz"
    return hashlib.sha256(policy.read_bytes()).hexdigest()[:8] if policy.exists() else "linux"


def _predicted(scenario: Any, sender: str) -> list[float]:
    changes = {"sender": sender, "duration": f"{random_paths.SECONDS}s"}
    flows = [dumbbell.run(scenario, seed, **changes).flows[0] for seed in SIMULATED_SEEDS]
    return [fmean(getattr(flow, figure) for flow in flows) for figure in FIGURES]


def errors(folder: Path, seed: int) -> dict[str, list[float]]:
    """For each source of a scenario, its relative errors by sender and then by figure."""
    end = "receiver" if seed % 2 else "sender"
    scenarios = {
        "A capture": dumbbell.fit(folder / f"{end}.pcap", sender="cubic").scenario,
        "iperf3's JSON": dumbbell.fit(folder / "iperf3.json").scenario,
        "The true path": random_paths.random_path(seed),
    }
    flows = [random_paths.real_flow(folder, seed, name, _version(name)) for name in SENDERS]
    real = [flow[figure] for flow in flows if flow for figure in FIGURES]
    found = {}
    for source, scenario in scenarios.items():
        predicted = [value for name in SENDERS for value in _predicted(scenario, name)]
        found[source] = [abs(ours / true - 1) for ours, true in zip(predicted, real, strict=True)]
    return found


def accuracy(kept: str | None = None) -> Table:
    """Errors in predicting real flows on 20 random paths, from one transfer of Linux's CUBIC."""
    if os.geteuid() or not (shutil.which("tcpdump") and shutil.which("iperf3")):
        raise DumbbellError("it needs root, tcpdump and iperf3")
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(AT_ONCE) as pool:
        paths = [(Path(kept or scratch) / str(seed), seed) for seed in SEEDS]
        runs = [pool.submit(random_paths.measure_cubic, *path) for path in paths]
        for name in SENDERS:
            runs += [pool.submit(random_paths.real_flow, *p, name, _version(name)) for p in paths]
        if not all(run.result() for run in runs):
            raise DumbbellError("a real run was spoiled on every attempt; use an idler machine")
        found = [errors(*path) for path in paths]
    for seed, of_path in zip(SEEDS, found, strict=True):
        shown = (" ".join(f"{error:4.0%}" for error in each) for each in of_path.values())
        print(seed, f"{random_paths.KINDS[seed % 5]:8}", " | ".join(shown), file=sys.stderr)
    names = [f"{name} {figure}" for name in SENDERS for figure in ("goodput", "mean RTT")]
    rows = []
    for source in found[0]:
        columns = dict(zip(names, zip(*(each[source] for each in found), strict=True), strict=True))
        for name, column in (
            columns | {"worst of the four": [max(e[source]) for e in found]}
        ).items():
            close = sum(error <= CLOSE for error in column)
            rows.append([source, name, f"{median(column):.1%}", close, f"{max(column):.0%}"])
    return ["scenario from", "figure", "median error", "paths within 15%", "worst"], rows


def speed() -> Table:
    """Fitting a simulated capture, with the check and the report, beside tshark's printing."""
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for millions in (1, 2):
            folder = Path(scratch) / str(millions)
            network = ["--rate", "200Mbps", "--sender", "cubic", "--flows", "1", "--pcap", "0"]
            cost(
                [
                    *DUMBBELL,
                    "run",
                    *network,
                    "--duration",
                    f"{41 * millions}s",
                    "--out",
                    str(folder),
                ]
            )
            capture = str(folder / "capture.pcap")
            lines = {
                "dumbbell fit": [*DUMBBELL, "fit", capture, "--out", str(folder / "path.toml")]
            }
            if millions == 1 and shutil.which("tshark"):
                fields = [word for field in TSHARK_FIELDS.split() for word in ("-e", field)]
                quick = [
                    "-o",
                    "tcp.analyze_sequence_numbers:false",
                    "-o",
                    "tcp.desegment_tcp_streams:false",
                ]
                lines["tshark"] = ["tshark", "-n", *quick, "-r", capture, "-T", "fields", *fields]
            rows += [[name, millions, *cost(line)] for name, line in lines.items()]
    return ["command", "million packets", "CPU s", "peak MB"], rows


if __name__ == "__main__":
    print_table(accuracy(*sys.argv[1:2]))

"""This checkout beside an earlier commit, in one run."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.common import (
    DUMBBELL,
    FEW,
    MANY,
    NEARBY,
    THOUSAND,
    Process,
    Run,
    Shape,
    Table,
    launch,
)

RELEASED = "0dae31b"
CHECKOUT = Path(__file__).resolve().parents[1]
SHAPES = sorted(
    [FEW, MANY, THOUSAND, *NEARBY, Shape(120, 100, 40, 400, 150), Shape(1000, 200, 40, 1000, 60)]
)
UNLIKE = Shape(150, 300, 25, 600, 50), Shape(1500, 800, 120, 6000, 25)
VARIANTS: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
    "CUBIC": lambda plain: plain | {"flow": [plain["flow"][0] | {"sender": "cubic"}]},
    "CoDel": lambda plain: plain | {"link": [plain["link"][0] | {"queue": "codel"}]},
    "0.1% loss": lambda plain: plain | {"link": [plain["link"][0] | {"loss": 0.001}]},
    "two links": lambda plain: plain | {"link": plain["link"] * 2},
    "no SACK": lambda plain: plain | {"flow": [plain["flow"][0] | {"sack": False}]},
}
CASES = {shape.label: shape.scenario() for shape in SHAPES} | {
    f"{shape.label}, {name}": change(shape.scenario())
    for shape in (NEARBY[0], *UNLIKE)
    for name, change in VARIANTS.items()
}
REPEATS = 9


@contextlib.contextmanager
def _sources(commit: str) -> Iterator[list[Path]]:
    """The folders to import the package from: the commit's, and this checkout's."""
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "src.tar")
        if subprocess.run(
            ["git", "archive", "-o", archive, commit, "src"], cwd=CHECKOUT
        ).returncode:
            sys.exit(f"cannot take {commit!r} from this checkout's history")
        with tarfile.open(archive) as files:
            files.extractall(folder, filter="data")
        yield [Path(folder, "src"), CHECKOUT / "src"]


@contextlib.contextmanager
def _timer(source: Path) -> Iterator[Callable[..., Run]]:
    """A function that times `dumbbell.run`, in a process of the package in `source`."""
    with subprocess.Popen(
        [sys.executable, "-m", "benchmarks.timer"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=CHECKOUT,
        env=os.environ | {"PYTHONPATH": str(source)},
    ) as process:

        def run(**keywords: Any) -> Run:
            assert process.stdin and process.stdout
            print(json.dumps(keywords), file=process.stdin, flush=True)
            return Run(*json.loads(process.stdout.readline()))

        yield run


def speed(commit: str) -> Table:
    """Millions of packets per CPU second: the best of nine runs, taking turns with the commit."""

    def rows() -> Iterator[list[Any]]:
        with _sources(commit) as (old, new), _timer(old) as before, _timer(new) as now:
            for label, scenario in CASES.items():
                turns = range(1 + REPEATS)  # the first may compile
                pairs = [[run(scenario=scenario) for run in (before, now)] for _ in turns]
                then, ours = map(min, zip(*pairs[1:], strict=True))
                ratios = [a.ns_per_packet / b.ns_per_packet for a, b in pairs[1:]]
                yield [
                    label,
                    1e3 / then.ns_per_packet,
                    1e3 / ours.ns_per_packet,
                    then.ns_per_packet / ours.ns_per_packet,
                    statistics.median(ratios),
                    (then.packets, then.goodput_mbps) == (ours.packets, ours.goodput_mbps),
                ]

    return ["flows, link", commit, "now", "ratio", "median ratio", "same result"], rows()


def first_run(commit: str) -> Table:
    """Seconds with an empty compile cache: the best of three, taking turns with the commit."""
    jobs = "run qtcp-fixed", "run --loss 0.01", "compare --sender newreno,cubic,bbr --seeds 2"

    def cold(job: str, source: Path) -> Process:
        with tempfile.TemporaryDirectory() as cache:
            return launch(*DUMBBELL, *job.split(), PYTHONPATH=str(source), DUMBBELL_CACHE=cache)

    def rows() -> Iterator[list[Any]]:
        with _sources(commit) as sources:
            for job in jobs:
                pairs = [[cold(job, source) for source in sources] for _ in range(3)]
                then, ours = map(min, zip(*pairs, strict=True))
                shares = ours.wall_s / then.wall_s, ours.cpu_s / then.cpu_s
                yield [f"`dumbbell {job}`", then.wall_s, ours.wall_s, *shares]

    return ["command", commit, "now", "share of wall time", "of CPU time"], rows()

"""Ways to time things, and to print what they took."""

import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import dumbbell

DUMBBELL = [sys.executable, "-m", "dumbbell"]
Table = tuple[Sequence[str], Iterable[Sequence[Any]]]


class Shape(NamedTuple):
    """Reno flows that start within the first second, on a drop-tail link."""

    flows: int
    mbps: float
    rtt_ms: float
    buffer: int
    seconds: float

    @property
    def label(self) -> str:
        return f"{self.flows}, {self.mbps} Mbps, {self.rtt_ms} ms, {self.buffer}p"

    def scenario(self, **link: Any) -> dict[str, Any]:
        return {
            "duration": f"{self.seconds}s",
            "link": [{"rate": f"{self.mbps}Mbps", "buffer": f"{self.buffer}p", **link}],
            "flow": [{"rtt": f"{self.rtt_ms}ms", "count": self.flows, "start_jitter": "1s"}],
        }


FEW = Shape(2, 40, 120, 200, 800)
MANY = Shape(160, 45, 80, 300, 400)
THOUSAND = Shape(1000, 1000, 50, 4166, 20)
NEARBY = [
    Shape(5, 100, 30, 100, 200),
    Shape(60, 200, 60, 700, 100),
    Shape(2500, 2000, 80, 8000, 12),
]


class Run(NamedTuple):
    cpu_s: float
    packets: int
    goodput_mbps: float
    drop_fraction: float = math.nan

    @property
    def ns_per_packet(self) -> float:
        return 1e9 * self.cpu_s / self.packets

    @property
    def ns_per_packet_sent(self) -> float:
        """On one link, whose dropped packets are simulated too."""
        return self.ns_per_packet * (1 - self.drop_fraction)


def simulate(scenario: Any, repeats: int = 3, **changes: Any) -> Run:
    """The least CPU time around `dumbbell.run`. The first repeat may include compiling."""
    runs = []
    for _ in range(repeats):
        started = time.process_time()
        result = dumbbell.run(scenario, **changes)
        spent = time.process_time() - started
        packets = sum(link.packets for link in result.links)
        runs.append(Run(spent, packets, result.goodput_mbps, result.links[0].drop_fraction))
    return min(runs)


class Process(NamedTuple):
    wall_s: float
    cpu_s: float
    output: str


def launch(*command: Any, **environment: str) -> Process:
    started = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env=os.environ | environment,
    ) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    wall = time.perf_counter() - started
    return Process(wall, usage.ru_utime + usage.ru_stime, output)


def wall_time(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def print_table(table: Table) -> None:
    headers, rows = table
    print("|", " | ".join(headers), "|\n|" + " --- |" * len(headers))
    for row in rows:
        print("|", " | ".join(map(_cell, row)), "|", flush=True)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else str(value)

"""The cost of each algorithm, and of networks that are unlike the usual ones."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dumbbell
from benchmarks.common import FEW, MANY, THOUSAND, Run, Shape, Table, launch, simulate
from dumbbell.runtime import catalog


def algorithms() -> Table:
    """Cost per packet sent, as a multiple of NewReno's on droptail (Mbps, share dropped)."""
    sizes = FEW, MANY, THOUSAND
    shapes = [shape._replace(seconds=shape.seconds / 2).scenario() for shape in sizes]

    def cost(scenario: dict[str, Any], changes: dict[str, Any]) -> str:
        pairs = [(simulate(scenario, 1, **changes), simulate(scenario, 1)) for _ in range(6)]
        run, base = map(min, zip(*pairs, strict=True))
        ratio = run.ns_per_packet_sent / base.ns_per_packet_sent
        return f"{ratio:.2f} ({run.goodput_mbps:.0f}, {run.drop_fraction:.0%})"

    def rows() -> Iterator[list[Any]]:
        for kind in catalog.KINDS:
            for name in catalog.built_in(kind):
                if name == "udp":  # at the link's rate, so that packets are sent and not dropped
                    rates = [{"rate": f"{s.mbps / s.flows}Mbps"} for s in sizes]
                    changes = [{kind: name, "sender_options": rate} for rate in rates]
                else:
                    changes = [{kind: name}] * len(sizes)
                yield [name, *map(cost, shapes, changes)]

    return ["algorithm", "2 flows", "160 flows", "1,000 flows"], rows()


def setup() -> Table:
    """Milliseconds for a run with next to no packets, so for its set-up and its result."""
    examples = Path(__file__).resolve().parents[1] / "examples"
    sender, queue = str(examples / "my_sender.py"), str(examples / "my_queue.py")
    copy = str(Path(dumbbell.__file__).parent / "senders" / "qtcp_plus" / "__init__.py")
    choices: dict[str, dict[str, Any]] = {
        "NewReno on droptail": {"sender": "newreno"},
        "a plug-in sender": {"sender": catalog.resolve("sender", sender)},
        "a plug-in queue": {"sender": "newreno", "queue": catalog.resolve("queue", queue)},
        "a sender's file, loaded again for each run": {"sender": sender},
        "`qtcp_plus`": {"sender": "qtcp_plus"},
        "a copy of its source, as a plug-in": {"sender": catalog.resolve("sender", copy)},
    }
    instant = {"duration": "1ms", "warmup": "0s", "series": False}
    turns = [[simulate(None, 1, **instant, **c).cpu_s for c in choices.values()] for _ in range(50)]
    least = list(map(min, zip(*turns, strict=True)))
    built_in = [least[0]] * 4 + [least[4]] * 2
    rows = [[name, 1e3 * s, s / b] for name, s, b in zip(choices, least, built_in, strict=True)]
    return ["algorithm", "ms", "times the built-in above"], rows


def _short_flows(count: int) -> dict[str, Any]:
    stream = {"rtt": "20ms", "arrivals": "2000/s", "sizes": {"pareto": {"mean": "40kB"}}}
    return Shape(1, 1000, 20, 2000, count / 2000).scenario() | {"flow": [stream]}


def _hops(seconds: float) -> dict[str, Any]:
    scenario = Shape(10, 100, 50, 400, seconds).scenario()
    return scenario | {"link": scenario["link"] * 5}


SHAPES = {
    "160 flows": lambda scale: MANY._replace(seconds=40 * scale).scenario(),
    "10,000 flows, 10 Gbps": lambda scale: Shape(10_000, 10_000, 50, 41_666, 2 * scale).scenario(),
    "10 Gbps at 200 ms": lambda scale: Shape(2, 10_000, 200, 166_666, 6 * scale).scenario(),
    "5% loss, 20 flows": lambda scale: Shape(20, 100, 20, 200, 20 * scale).scenario(loss=0.05),
    "overshoot into 10,000 and 100,000 packets": lambda scale: Shape(
        1, 100 * scale, 100, 10_000 * scale, 20
    ).scenario(),
    "10,000 and 100,000 short flows": lambda scale: _short_flows(10_000 * scale),
    "five hops": lambda scale: _hops(10 * scale),
}


def shapes() -> Table:
    """Nanoseconds per packet and hop, at a size and at ten times that size, and peak memory."""

    def rows() -> Iterator[list[Any]]:
        for name in SHAPES:
            outputs = (launch(sys.executable, "-m", __name__, name, n).output for n in (1, 10))
            figures, peaks = zip(*map(json.loads, outputs), strict=True)
            small, large = (Run(*each) for each in figures)
            costs = small.ns_per_packet, large.ns_per_packet
            yield [name, *costs, large.packets, large.goodput_mbps, *peaks]

    return [
        "network",
        "ns",
        "ns at 10x",
        "packets at 10x",
        "goodput, Mbps",
        "MB",
        "MB at 10x",
    ], rows()


if __name__ == "__main__":  # a process for each shape, so that its memory is its own
    simulate(None, repeats=1)
    run = simulate(SHAPES[sys.argv[1]](int(sys.argv[2])), repeats=3)
    status = Path("/proc/self/status").read_text()
    print(json.dumps([run, int(status.split("VmHWM:")[1].split()[0]) / 1024]))

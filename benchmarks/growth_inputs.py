"""The inputs of `growth`. Each function writes one of size `n` here, and returns its name."""

import contextlib
import json
import math
import socket
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from benchmarks.common import DUMBBELL, launch

APPS = ("video", "web", "call", "chunks", "ping")
SENDERS = ("cubic", "bbr3", "newreno", "copa")
IMPAIRMENTS = {
    "reorder": {"share": "0.7%", "by": "3ms"},
    "policer": {"rate": "61Mbps", "burst": "900kB"},
    "overhead": "34B",
    "burst_loss": {"every": "1.3s", "for": "7ms"},
    "loss_schedule": [{"loss": "0.1%", "for": "3s"}, {"loss": "0%", "for": "11s"}],
}


def _scenario(name: str, seconds: int, links: list[Any], flows: list[Any]) -> str:
    tables = {"duration": f"{seconds}s", "seed": 47, "link": links, "flow": flows}
    Path(f"{name}.toml").write_text(tomli_w.dumps(tables))
    return f"{name}.toml"


def users(n: int, seconds: int = 20) -> str:
    flows = [{"app": app, "sender": "cubic", "count": n, "start_jitter": "2s"} for app in APPS]
    return _scenario(f"users-{n}-{seconds}", seconds, [{"rate": f"{17 * n}Mbps"}], flows)


def long_session(n: int) -> str:
    return users(1, n)


def app_tables(n: int) -> str:
    flows = [{"name": f"user {i}", "app": APPS[i % 5], "start_jitter": "1s"} for i in range(n)]
    return _scenario(f"apps-{n}", 5, [{"rate": f"{n}Mbps"}], flows)


def impaired(n: int) -> str:
    flows = [
        {"sender": "cubic", "count": 3, "receive_window": "400kB"},
        {"sender": "bbr3", "count": 3, "max_rate": "13Mbps"},
    ]
    return _scenario(f"impaired-{n}", n, [{"rate": "73Mbps", **IMPAIRMENTS}], flows)


def steps(n: int) -> str:
    """Each step of the loss schedule and of the delay trace lasts 1 ms."""
    random = np.random.default_rng(n)
    Path(f"delays-{n}.txt").write_text("\n".join(f"{x:.2f}" for x in random.uniform(5, 9, n)))
    link = {
        "rate": "23Mbps",
        "loss_schedule": [{"loss": f"{x:.3f}%", "for": "1ms"} for x in random.uniform(0, 0.1, n)],
        "delay_trace": f"delays-{n}.txt",
        "delay_trace_options": {"step": "1ms", "unit": "ms"},
    }
    return _scenario(f"steps-{n}", 100, [link], [{"sender": "cubic", "count": 3}])


def tables(n: int) -> str:
    rtts = np.random.default_rng(n).uniform(10, 150, n)
    flows = [
        {"name": f"host {i}", "sender": SENDERS[i % 4], "rtt": f"{rtt:.1f}ms", "start_jitter": "1s"}
        for i, rtt in enumerate(rtts)
    ]
    return _scenario(f"tables-{n}", 5, [{"rate": f"{0.3 * n:g}Mbps"}], flows)


def links(n: int) -> str:
    """One flow crosses them all, and each has a flow of its own."""
    hops = [{"name": f"hop {i}", "rate": f"{19 + i % 7}Mbps", "queue": "pie"} for i in range(n)]
    flows = [{"sender": "cubic"}, *({"sender": "cubic", "path": [hop["name"]]} for hop in hops)]
    return _scenario(f"links-{n}", 30, hops, flows)


def learners(n: int) -> str:
    link = {"rate": f"{1.3 * n:g}Mbps", "queue": "fq_deep_blue"}
    flow = {"sender": "qtcp_plus", "count": n, "start_jitter": "1s"}
    return _scenario(f"learners-{n}", 10, [link], [flow])


def imported(n: int) -> str:
    """Random weights in two hidden layers, in stand-ins for the classes of `torch.nn`."""
    import gymnasium

    from dumbbell.envs import import_policy

    env = gymnasium.make("dumbbell/Sender-v0", observations=["queueing_fraction", "rtt_ms"])
    random, width = np.random.default_rng(n), math.isqrt(n)

    def linear(inputs: int, outputs: int, bias: float = 0.0) -> Any:
        weight = random.normal(0, 0.1 / inputs, (outputs, inputs))
        return type("Linear", (), {"weight": weight, "bias": np.full(outputs, bias)})()

    tanh = type("Tanh", (), {})()
    layers = [linear(2, width), tanh, linear(width, width), tanh, linear(width, 1, 0.02)]
    import_policy(type("Sequential", (list,), {})(layers), env).save(f"network-{n}.npz")
    return f"network-{n}.npz"


def capture(n: int) -> str:
    network = "--rate 37Mbps --rtt 53ms --loss 0.01% --sender cubic --flows 1 --seed 47 --pcap 0"
    launch(*DUMBBELL, "run", *network.split(), "--duration", f"{n}s", "--out", f"capture-{n}")
    return f"capture-{n}/capture.pcap"


def iperf3(n: int) -> str:
    random, intervals = np.random.default_rng(n), []
    for second in range(n):
        rate, rtt_ms = random.uniform(30e6, 37e6), random.uniform(53, 90)
        total = {"start": second, "end": second + 1, "bits_per_second": rate, "sender": True}
        stream = {"sender": True, "rtt": 1e3 * rtt_ms, "snd_cwnd": rate * rtt_ms / 8e3}
        intervals.append({"sum": total | {"retransmits": second % 3}, "streams": [stream]})
    start = {"test_start": {"protocol": "TCP"}, "timestamp": {"timesecs": 1_900_000_000}}
    report = {"start": start, "intervals": intervals, "end": {"sender_tcp_congestion": "cubic"}}
    Path(f"iperf3-{n}.json").write_text(json.dumps(report))
    return f"iperf3-{n}.json"


def send_for(seconds: float, connections: Sequence[tuple[socket.socket, socket.socket]]) -> int:
    """Keep every connection busy from its first end to its second. Returns the bytes received."""
    for ends in connections:
        for end in ends:
            end.setblocking(False)
    stop, received = time.monotonic() + seconds, 0
    while time.monotonic() < stop:
        for near, far in connections:
            with contextlib.suppress(BlockingIOError):
                near.send(bytes(1 << 18))
            with contextlib.suppress(BlockingIOError):
                received += len(far.recv(1 << 20))
        time.sleep(0.01)
    return received

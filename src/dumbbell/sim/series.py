"""Series at a fixed interval, as columns with a row for each time and flow or link.

A row's rates and means cover the interval that ends at its time; its levels are as at that time.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dumbbell.measurements import Columns
from dumbbell.native.records import Floats
from dumbbell.sim.simulation import Simulation


def ratio(part: Any, whole: Any) -> Floats:
    """NaN where there is nothing to divide by."""
    return np.asarray(part / np.where(whole > 0, whole, math.nan))


def _changes(samples: NDArray[Any], name: str) -> NDArray[Any]:
    return np.diff(samples["totals"][name], axis=0, prepend=0)


def _columns(times: Floats, owner: str, shape: tuple[int, ...], figures: Columns) -> Columns:
    keys = {"time_s": np.repeat(times, shape[1]), owner: np.tile(np.arange(shape[1]), shape[0])}
    return keys | {name: figure.ravel() for name, figure in figures.items()}


def of_flows(sim: Simulation) -> Columns:
    times = sim.sample_times[: sim.world.samples]
    if not len(times):
        return {}
    shape = len(times), len(sim.flows)
    figures = {name: column[: math.prod(shape)] for name, column in sim.flow_series.items()}
    return _columns(times, "flow", shape, figures)


def of_links(sim: Simulation) -> Columns:
    times = sim.sample_times[: sim.world.samples]
    samples = sim.link_samples.reshape(-1, len(sim.links))[: len(times)]
    if not len(times):
        return {}
    edges = np.concatenate(([0.0], times))
    lengths = np.diff(edges)[:, None]
    offered = np.stack([np.diff(link.profile.bytes_until(edges)) for link in sim.links], axis=1)
    figures = {
        "capacity_mbps": 8e-6 * offered / lengths,
        "throughput_mbps": 8e-6 * _changes(samples, "bytes") / lengths,
        "queue_packets": samples["backlog"],
        "queue_delay_ms": ratio(1e3 * _changes(samples, "wait"), _changes(samples, "served")),
        **{name: _changes(samples, name) for name in ("arrivals", "drops", "marks")},
        "drop_probability": samples["probability"],
        **{name: samples[name] for name in ("reward", "action")},
    }
    return _columns(times, "link", samples.shape, figures)

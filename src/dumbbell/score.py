"""Regret and fairness: the scores that results, rewards and training share."""

import math
from collections.abc import Sequence

import numpy as np

from dumbbell.measurements import FlowResult

FLOOR = 0.01  # the least ratio inside a logarithm, so that one starved flow cannot swamp a mean


def flow_regret(
    fair: float,
    goodput: float,
    rtt_ratio: float,
    dropped: float,
    delay_weight: float = 1.0,
    drop_weight: float = 1.0,
) -> float:
    """ln(fair goodput / goodput) + ln(mean RTT / base RTT) - ln(1 - share that queues dropped).

    The two goodputs may be in any one unit. With no fair goodput there is no first term.
    """
    shortfall = -math.log(max(goodput / fair, FLOOR)) if fair > 0.0 else 0.0
    delay, drops = math.log(rtt_ratio), -math.log(max(1.0 - dropped, FLOOR))
    return shortfall + delay_weight * delay + drop_weight * drops


def regret_of(
    flow: FlowResult, delay_weight: float = 1.0, drop_weight: float = 1.0
) -> float | None:
    """None for a flow that is not scored: it ignores congestion, or could have sent nothing."""
    if not flow.fair_goodput_mbps or flow.goodput_mbps is None:
        return None
    rtt_ratio = flow.rtt_mean_ms / flow.base_rtt_ms if flow.rtt_mean_ms and flow.base_rtt_ms else 1
    terms = flow.fair_goodput_mbps, flow.goodput_mbps, rtt_ratio, flow.drop_fraction or 0.0
    return flow_regret(*terms, delay_weight, drop_weight)


def regret(
    flows: Sequence[FlowResult], delay_weight: float = 1.0, drop_weight: float = 1.0
) -> float | None:
    return mean_regret(flows, [regret_of(flow, delay_weight, drop_weight) for flow in flows])


def mean_regret(flows: Sequence[FlowResult], regrets: Sequence[float | None]) -> float | None:
    """The network's regret: the mean over the scored flows, weighted by their active time."""
    total = time = 0.0
    for flow, own in zip(flows, regrets, strict=True):
        if own is not None:
            total += own * flow.active_s
            time += flow.active_s
    return total / time if time else None


def jain(flows: Sequence[FlowResult]) -> float | None:
    """Jain's fairness index of the goodputs, capped at 1 against rounding errors."""
    rates = np.array([flow.goodput_mbps for flow in flows if flow.goodput_mbps is not None])
    if not rates.any():
        return None
    return min(float(rates.sum() ** 2 / (len(rates) * (rates**2).sum())), 1.0)

"""The RTT estimate (RFC 6298, as Linux computes it) and the one retransmission timer."""

import math

from dumbbell.interface import RECOVERY
from dumbbell.native.primitives import choose
from dumbbell.sim.tcp.state import Socket

MIN_VARIANCE = 0.2  # TCP_RTO_MIN: the RTO is srtt + max(200 ms, 4 rttvar)
MAX_RTO = 120.0
PROBE_SLACK = 0.002

# Socket.retransmit_for
TIMEOUT = 0
PROBE = 1
REORDERING = 2


def first_estimate(tcp: Socket, rtt: float) -> None:
    e = tcp.estimator
    tcp.c.srtt = rtt
    e.mdev = 2.0 * rtt  # the three deviations are kept multiplied by four
    e.rttvar = e.mdev_max = max(e.mdev, MIN_VARIANCE)
    e.rto = min(rtt + e.rttvar, MAX_RTO)


def update_estimate(tcp: Socket, rtt: float) -> None:
    e = tcp.estimator
    error = rtt - tcp.c.srtt
    tcp.c.srtt += error * 0.125
    change = abs(error) - e.mdev * 0.25
    # A falling RTT is no reason for a longer timeout, so it counts for an eighth.
    e.mdev += choose((error < 0.0) & (change > 0.0), change * 0.125, change)
    e.mdev_max = max(e.mdev_max, e.mdev)
    e.rttvar = max(e.rttvar, e.mdev_max)
    ended = tcp.board.una > e.round_end
    e.rttvar = choose(ended, e.rttvar - (e.rttvar - e.mdev_max) * 0.25, e.rttvar)
    e.mdev_max = choose(ended, MIN_VARIANCE, e.mdev_max)
    e.round_end = choose(ended, tcp.board.nxt, e.round_end)
    e.rto = min(tcp.c.srtt + e.rttvar, MAX_RTO)


def arm_timeout(tcp: Socket, since: float) -> None:
    tcp.retransmit_for = TIMEOUT
    outstanding = tcp.board.una < tcp.board.nxt
    tcp.retransmit_at = since + tcp.estimator.rto if outstanding else math.inf


def arm_probe(tcp: Socket, now: float) -> None:
    """RFC 8985, section 7.2: a probe comes before the timeout, where one is allowed."""
    outstanding = tcp.board.nxt - tcp.board.una
    if outstanding and tcp.group.sack and tcp.c.phase < RECOVERY and not tcp.probe_end:
        # A lone segment may be waiting for a delayed ACK.
        wait = 2.0 * tcp.c.srtt + (MIN_VARIANCE if outstanding == 1 else PROBE_SLACK)
        tcp.retransmit_for = PROBE
        tcp.retransmit_at = now + min(wait, tcp.estimator.rto)

"""The sender driver: when each of a sender's hooks is called, and what is set around it.

The simulator, kernel TCP and QUIC each find losses and take samples in their own way, and report
them here. Before each report, the host brings `now`, `in_flight` and the totals up to date.
"""

import math

from dumbbell.interface import CWR, LOSS, OPEN, RECOVERY, Ack, Connection
from dumbbell.interface.sender import is_sane
from dumbbell.native.primitives import Hook, choose, invoke
from dumbbell.native.records import Record, Ref
from dumbbell.runtime.binding import HookTable, blame, reset_state

MIN_LATE_TIMER_GAP = 1e-4  # so that a timer which is always due cannot hold up real traffic
MAX_TIMER_DEBT = 1.0  # a long idle time does not replay every tick of a periodic timer


class Driver(Record):
    """One connection's sender. Each host's record of a connection extends this one."""

    c: Connection
    hooks: Ref[HookTable]
    state: int  # the address of the sender's private record
    owns_window: bool
    has_rtt_sample: bool
    was_limited: bool  # the window was full during the last round: Linux's is_cwnd_limited
    max_outstanding: int  # the most segments unacknowledged in that round: max_packets_out
    round_delivered: float  # `c.delivered` when the current round began
    prior_cwnd: float  # this and the next: before the last reduction
    prior_ssthresh: float


def call(d: Driver, hook: Hook, *arguments: Ack) -> None:
    """Every call of a sender's hook, in every host, is made here."""
    if hook.address:
        invoke(hook, d.hooks.options, d.state, d.c, *arguments)
        if not is_sane(d.c):
            blame(d.hooks, d.c)


def start(d: Driver, cwnd: float, ssthresh: float) -> None:
    """The handshake has ended. The host has set the sizes, `srtt` and the random seed."""
    c = d.c
    c.cwnd = d.prior_cwnd = cwnd
    c.ssthresh = d.prior_ssthresh = ssthresh
    c.send_quantum = c.mss
    c.min_rtt = c.srtt
    c.timer = math.inf
    c.reward = c.action = math.nan
    reset_state(d.hooks, d.state)
    call(d, d.hooks.start)


def note_rtt(d: Driver, ack: Ack, rtt: float) -> None:
    ack.rtt = rtt
    d.c.min_rtt = min(d.c.min_rtt, rtt) if d.has_rtt_sample else rtt
    d.has_rtt_sample = True


def note_round(d: Driver, ack: Ack) -> None:
    """A round ends when a segment that was sent during it is acknowledged."""
    ended = ack.prior_delivered >= d.round_delivered
    d.round_delivered = choose(ended, d.c.delivered, d.round_delivered)
    ack.round_start |= ended


def on_ack(d: Driver, ack: Ack) -> None:
    """In slow start a window counts as full once half is in use, as in tcp_is_cwnd_limited."""
    c = d.c
    half_used = (c.cwnd < c.ssthresh) & (c.cwnd < 2.0 * float(d.max_outstanding) * c.mss)
    c.cwnd_limited = d.was_limited | half_used
    call(d, d.hooks.on_ack, ack)


def begin_reduction(d: Driver, phase: int, timed_out: float) -> None:
    """`timed_out` is bytes that a timeout has already counted as lost, or else 0.

    The sender sees them as still in flight, since it may set ssthresh from that (RFC 5681).
    """
    c = d.c
    d.prior_cwnd, d.prior_ssthresh = c.cwnd, c.ssthresh
    c.phase, c.undone = phase, False
    c.in_flight, c.lost = c.in_flight + timed_out, c.lost - timed_out
    call(d, d.hooks.on_congestion)
    c.in_flight, c.lost = c.in_flight - timed_out, c.lost + timed_out


def host_sets_window(d: Driver) -> bool:
    """Whether the host is bringing `cwnd` down to `reduction_target`."""
    return (d.c.phase == CWR or d.c.phase == RECOVERY) and not (d.owns_window or d.c.undone)


def reduction_target(d: Driver) -> float:
    """Where a reduction ends. A sender that set no ssthresh keeps its window."""
    return d.c.ssthresh if d.c.ssthresh < math.inf else d.prior_cwnd


def time_out(d: Driver) -> None:
    if d.c.phase == CWR:  # undoing the timeout must not also undo the answer to the ECN mark
        d.prior_cwnd = d.prior_ssthresh = reduction_target(d)
    d.c.phase, d.c.cwnd = LOSS, d.c.mss
    call(d, d.hooks.on_timeout)


def undo(d: Driver) -> None:
    """The last reduction was for a loss that never happened."""
    c = d.c
    c.cwnd, c.ssthresh = max(c.cwnd, d.prior_cwnd), max(c.ssthresh, d.prior_ssthresh)
    c.undone = c.phase != OPEN


def note_undone_recovery(d: Driver) -> None:
    """As `undo`, for a sender that owns its window: the host made no cut, so it takes none back."""
    d.c.undone = d.c.phase != OPEN


def reopen(d: Driver) -> None:
    """Return to OPEN from any other phase."""
    if d.c.phase != OPEN:
        if host_sets_window(d):
            d.c.cwnd = reduction_target(d)
        d.c.phase = OPEN
        call(d, d.hooks.on_recovered)
        d.c.undone = False


def restart(d: Driver, idle_rtos: float, initial_window: float) -> None:
    """Halve the window for each whole RTO of idleness, down to the initial one (RFC 2861)."""
    c = d.c
    if idle_rtos > 0.0 and not d.owns_window:
        reopen(d)
        c.ssthresh = max(c.ssthresh, 0.75 * c.cwnd)
        halved = c.cwnd / 2.0 ** min(idle_rtos, 60.0) // c.mss * c.mss
        c.cwnd = max(halved, min(c.cwnd, initial_window))
    call(d, d.hooks.on_restart)


def fire_timer(d: Driver, min_gap: float) -> None:
    d.c.timer = math.inf
    call(d, d.hooks.on_timer)
    d.c.timer = max(d.c.timer, d.c.now + min_gap)


def advance_clock(d: Driver, now: float) -> None:
    """For a host that cannot wake for a timer: run those that fell due, each at its own time."""
    c = d.c
    while c.timer <= now:
        c.now = max(c.now, c.timer)
        fire_timer(d, MIN_LATE_TIMER_GAP)
        c.timer = max(c.timer, now - MAX_TIMER_DEBT)
    c.now = max(c.now, now)

"""QTCP's successor: a trained policy sets the window and the pacing rate.

    ACKs -> monitor -> 52 signals -> estimator -> window_error --+
               ^           |                          |          +-> guards -> window, pacing rate
               |           +-----> 27 prototypes <----+-> gains -+                  |
               +---------------- drain probes withhold part of the window <---------+

The flow decides about four times a round trip. A small neural network estimates `window_error`,
which is ln(ideal window / window). The ideal window is the flow's fair rate times its RTT with no
queue. A table of prototypes then sets the six gains of one control equation, which moves the window
towards that estimate (`dumbbell.learn.sender.actions.guided_gains`).

Designed: the measurements and drain probes (`dumbbell.learn.sender`), the equation, the conditions
of the prototypes (`design.py`), and the guards in this file, which hold for any policy. Learned, by
`dumbbell train`: the estimator, the prototypes' steps, and 14 constants of the measurements. There
is no state machine. It is the estimator that tells a queue from jitter, a longer path or a rival's
queue. With `online`, each flow also learns small corrections (`online.py`).
"""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from dumbbell.interface import Ack, Connection, Record, Sender, Tables, normal, shared, uniform
from dumbbell.learn.design import PolicySettings, Workspace, evaluate
from dumbbell.learn.sender import monitor, path
from dumbbell.learn.sender.actions import Decision
from dumbbell.learn.sender.monitor import HEAVY_LOSS, Monitor
from dumbbell.senders.qtcp_plus import online
from dumbbell.senders.qtcp_plus.design import DESIGN

DECISION_SEGMENTS = 8.0  # with fewer acknowledged, a decision waits for a whole round trip

# A round trip this short stays within one machine or rack. Its samples then measure how long Linux
# takes over a millisecond's burst of segments, and no queue, so they count as at least that long.
LOCAL_RTT_S, LOCAL_RTT_FLOOR_S = 1e-4, 1e-3

# Guards
MAX_WINDOW = 1e12
MAX_GROWTH = 1.2  # in a round trip, as a share of the window
MAX_CUT = 0.5  # in a decision
LASTING_LOSS = 0.08  # past this, the window grows no faster than Reno's
MAX_WINDOW_OVER_DELIVERED = 3.0  # growth stops at this many times what a round trip delivered
BURSTY_ALLOWANCE = 5.0  # times that, while the application sends in bursts

# Pacing
BURST_S, BURST_SHARE = 0.001, 1 / 64  # a burst is at most this long, and this share of the window
PAIRING_GAP_S = 0.028  # segments further apart leave in pairs, so that no ACK is delayed
FIRST_PACING_GAIN = 8.0  # the first window leaves almost at once, as in Linux
DEEP_PROBE = 0.4  # a drain probe that withholds this share of the window

RANDOM_SPREAD = 1.5  # of the random twin's outputs; about that of a trained model's
MAX_CLOCK_OFFSET_S = 64.0  # a whole number of any flow's ticks


class Options(PolicySettings):
    trainable = DESIGN

    clock: Literal["shared", "private"] = Field(
        "private", description="Whether each flow has its own clock, or all have one machine's."
    )
    online: bool = Field(False, description="Also learn on line, by Q-learning over small nudges.")
    nudge: float = Field(
        0.005, ge=0, le=0.05, description="The most that it adds to or takes from a round's growth."
    )

    @shared
    def estimator(self) -> path.EstimatorParameters:
        return path.parameters(self.tables)

    online_units = property(lambda self: self.unit_count * self.online)


class State(Record):
    ceiling: float  # on the window while it regrows after a timeout or a pause; otherwise infinite
    undone_at: float  # when a timeout was last found to be spurious
    monitor: Monitor
    prior_window: float  # before a timeout
    work: Workspace  # placed so that the shipped network's hidden units begin a cache line
    timed_out: bool  # and has not yet recovered from that
    decision: Decision
    nudger: online.Nudger


def consult_policy(o: Options, s: State, c: Connection) -> float:
    """Set the pacing gain, and return the window's relative change over a round trip."""
    m, work = s.monitor, s.work
    o.parts.read_signals(m, c, work.inputs)
    evaluate(o.parts, o.parts.weights.readout, work)
    if o.control == "random":
        for k in range(len(work.outputs)):
            work.outputs[k] = RANDOM_SPREAD * normal(c.random)
    if o.online and m.age >= s.nudger.next_at:
        online.learn(s.nudger, work.activations, m, c)
    s.decision.change = o.nudge * online.DIRECTIONS[s.nudger.choice]
    o.parts.act(m, c, work.outputs, s.decision)
    return s.decision.change


def guarded_step(m: Monitor, c: Connection, change: float) -> float:
    """The window's relative change at this decision, given the policy's for a round trip."""
    p = m.path
    change = min(change, MAX_GROWTH)
    if m.probe.depth and p.rounds_with_queue:  # growth would undo the probe
        change = min(change, 0.0)
    if p.long_term_loss > LASTING_LOSS:
        change = min(change, c.mss / m.window)
    step = change * m.interval.rounds
    if p.loss > HEAVY_LOSS and m.history.rounds_with_loss > 1.0:  # not one burst, but overload
        step = min(step, -m.interval.lost_or_marked / m.window)
    return max(step, -MAX_CUT)


def decide(o: Options, s: State, c: Connection) -> None:
    m = s.monitor
    monitor.close_interval(o.estimator, m, c, True)
    change = consult_policy(o, s, c) if m.path.peak_rate else 0.0  # it needs an RTT sample
    c.action = guarded_step(m, c, change)
    allowed = MAX_WINDOW_OVER_DELIVERED * m.delivered_per_round
    if m.interval.app_limited:  # a burst shorter than a round trip uses only part of a paced window
        allowed *= BURSTY_ALLOWANCE
    most = min(max(m.window, allowed), MAX_WINDOW)
    m.window = max(min(m.window * (1.0 + c.action), most), c.mss)
    path.record_window(m.path, c.now, apply(s, c))
    monitor.open_interval(m, c)


def apply(s: State, c: Connection) -> float:
    """Set the connection's window and pacing rate. Returns the window before rounding."""
    m = s.monitor
    window = min(m.window * (1.0 - m.probe.depth), s.ceiling)
    # The flow normally paces faster than one window a round trip, and has one spare segment for
    # the ACK that the receiver delays. At a small window these would send what a deep probe is
    # meant to withhold, so both shrink to nothing as the probe deepens.
    slack = max(1.0 - m.probe.depth / DEEP_PROBE, 0.0)
    rate = (1.0 + slack * (s.decision.pacing_gain - 1.0)) * window / m.path.pacing_rtt
    group = 2.0 if c.mss > rate * PAIRING_GAP_S else 1.0
    segments = max(math.ceil((window / c.mss + slack) / group) * group, 2.0)
    c.cwnd = min(segments * c.mss, s.ceiling)
    c.pacing_rate = min(8.0 * rate, MAX_WINDOW)
    burst = math.floor(min(rate * BURST_S, window * BURST_SHARE) / c.mss)
    c.send_quantum = max(burst, group) * c.mss
    return window


def start(o: Options, s: State, c: Connection) -> None:
    s.ceiling = math.inf
    s.decision.pacing_gain = FIRST_PACING_GAIN
    if o.clock == "private":
        s.monitor.probe.clock_offset = MAX_CLOCK_OFFSET_S * uniform(c.random)
    monitor.start(s.monitor, c)
    apply(s, c)


def on_ack(o: Options, s: State, c: Connection, ack: Ack) -> None:
    m = s.monitor
    if c.min_rtt < LOCAL_RTT_S and not m.rtt_floor:
        m.rtt_floor = LOCAL_RTT_FLOOR_S
        path.begin(m.path, m.rtt_floor, m.window)
    if 0.0 < ack.sent_at < s.undone_at:
        # This packet waited through an outage, so its RTT says nothing of the queue now. The rest
        # of its flight may have been dropped, and only an ACK for new data will show that.
        c.cwnd = max(c.cwnd, c.in_flight + 2.0 * c.mss)
        monitor.open_interval(m, c)
        return
    monitor.on_ack(m, ack)
    if s.ceiling < math.inf:  # slow start, back up to the window
        s.ceiling = s.ceiling + ack.acked if s.ceiling < m.window else math.inf
        apply(s, c)
    rounds = 0.25 if m.interval.acked >= DECISION_SEGMENTS * c.mss else 0.9
    if c.now - m.interval.began >= rounds * m.last_sample:
        decide(o, s, c)


def on_congestion(o: Options, s: State, c: Connection) -> None:
    s.prior_window = s.monitor.window


def on_timeout(o: Options, s: State, c: Connection) -> None:
    s.monitor.window = max(min(s.monitor.window, 0.5 * s.prior_window), c.mss)
    s.timed_out = True
    s.ceiling = c.mss
    monitor.on_timeout(s.monitor)


def on_recovered(o: Options, s: State, c: Connection) -> None:
    if c.undone and s.timed_out:
        s.undone_at = c.now
        s.monitor.window, s.ceiling = max(s.monitor.window, s.prior_window), math.inf
        apply(s, c)
    s.timed_out = False


def prepare(o: Options, s: State) -> None:
    if o.online:
        s.nudger.values[:] = np.clip(o.tables["values"].T, -online.MAX_VALUE, online.MAX_VALUE)


def learned(o: Options, s: State) -> Tables:
    return o.tables | ({"values": s.nudger.values.T.astype(float)} if o.online else {})


qtcp_plus = Sender(
    name="qtcp_plus",
    summary="QTCP's successor: a neural estimate of the ideal window, and trained gains.",
    options=Options,
    state=State,
    owns_window=True,
    prepare=prepare,
    learned=learned,
    start=start,
    on_ack=on_ack,
    on_congestion=on_congestion,
    on_timeout=on_timeout,
    on_recovered=on_recovered,
)

"""One script of segments, ACKs, a timeout and a pause gives the same hook calls in every host.

Each host gets the script in the form of its own inputs: the simulator's TCP as SACK frames, the
kernel host as the shim's events, and the QUIC controller as aioquic's calls.
"""

import math
import types
from typing import Annotated, NamedTuple

import pytest
from support import network

from dumbbell import load_scenario
from dumbbell.interface import LOSS, OPEN, RECOVERY, Floats, Record, Sender, Shape
from dumbbell.kernel import host, protocol
from dumbbell.native import loader
from dumbbell.native.entry import Entry
from dumbbell.native.records import address_of, layout, new
from dumbbell.quic.controller import Controller
from dumbbell.runtime.binding import Binding
from dumbbell.sim import connections
from dumbbell.sim.packets import Frame
from dumbbell.sim.simulation import Simulation
from dumbbell.sim.tcp import acks, lifecycle, output, recovery
from dumbbell.sim.tcp.state import pipe
from dumbbell.sim.world import World

MSS = 1200
BEGIN, HANDSHAKE_RTT, TIMER = 1.0, 0.1, 3.0


class Step(NamedTuple):
    now: float
    verb: str
    segments: tuple = ()
    lost: tuple = ()  # for the kernel and aioquic; the simulator must find them itself
    phase: int | None = None  # that Linux would enter; the other two must work it out


SCRIPT = [
    *(Step(BEGIN + 0.03 * seq, "send", (seq,)) for seq in range(4)),
    Step(1.11, "ack", (0,)),
    Step(1.111, "send", (4,)),
    Step(1.165, "ack", (2,), lost=(1,), phase=RECOVERY),
    Step(1.166, "send", (1,)),
    Step(1.2, "ack", (3,)),
    Step(1.22, "ack", (4,)),
    Step(1.28, "ack", (1,), phase=OPEN),
    Step(1.281, "send", (5, 6, 7)),
    Step(1.7, "time_out", lost=(5, 6, 7)),
    Step(1.701, "send", (5, 6, 7)),
    Step(1.81, "ack", (5, 6, 7), phase=OPEN),
    Step(1.82, "send", (8,)),
    Step(1.93, "ack", (8,)),
    Step(1.931, "pause"),
    Step(7.0, "resume"),
    Step(7.0, "send", (9,)),
    Step(7.11, "ack", (9,)),
]
HOOKS = ("start", "on_ack", "on_congestion", "on_timeout", "on_recovered", "on_restart", "on_timer")
COLUMNS = (
    "hook", "now", "phase", "cwnd", "ssthresh", "in_flight", "sent", "delivered", "lost", "min_rtt",
    "cwnd_limited", "acked", "newly_lost", "rtt", "sent_at", "prior_in_flight", "prior_delivered",
    "rate", "app_limited", "round_start",
    "prior_lost", "tx_in_flight",
)  # fmt: skip


class Calls(Record):
    count: int
    rows: Annotated[Floats, Shape(32, len(COLUMNS))]


def note(s, hook, c):
    row = s.rows[s.count]
    s.count += 1
    row[0], row[1], row[2], row[3], row[4] = hook, c.now, c.phase, c.cwnd, c.ssthresh
    row[5], row[6], row[7], row[8] = c.in_flight, c.sent, c.delivered, c.lost
    row[10] = c.cwnd_limited
    if hook not in (2, 4):  # Linux reports a change of phase before the RTT sample of its ACK
        row[9] = c.min_rtt
    return row


def start(o, s, c):
    note(s, 0, c)
    c.cwnd, c.timer = 4 * c.mss, TIMER


def on_ack(o, s, c, ack):
    row = note(s, 1, c)
    row[11], row[12], row[13], row[14] = ack.acked, ack.lost, ack.rtt, ack.sent_at
    row[15], row[16], row[17] = ack.prior_in_flight, ack.prior_delivered, ack.delivery_rate
    row[18], row[19] = ack.app_limited, ack.round_start
    row[20], row[21] = ack.prior_lost, ack.tx_in_flight
    if c.phase == RECOVERY:  # TCP lowers the window by PRR, and QUIC at once
        row[3] = 0.0


def on_congestion(o, s, c):
    note(s, 2, c)
    c.ssthresh = c.cwnd - c.mss


def on_timeout(o, s, c):
    note(s, 3, c)


def on_recovered(o, s, c):
    note(s, 4, c)
    if c.cwnd == c.mss:  # a window for the pause to cut
        c.cwnd = 32 * c.mss


def on_restart(o, s, c):
    note(s, 5, c)


def on_timer(o, s, c):
    note(s, 6, c)


recorder = Sender(name="recorder", state=Calls, **{name: globals()[name] for name in HOOKS})
VERBS = ("open", "send", "ack", "time_out", "deadline", "pause", "resume")


def act(world, verb, frame, now):
    """The steps of the simulator's event loop, one at a time."""
    tcp = connections.open_next(world, now) if verb == 0 else world.flows[0].socket
    tcp.c.now = now
    if verb == 1:
        output.send_segment(world.stack, tcp, frame.seq, now)
        output.note_usage(tcp, (pipe(tcp) + 1) * MSS > tcp.c.cwnd)
    elif verb == 2:
        acks.on_ack(world.stack, tcp, frame, now)
    elif verb == 3:
        recovery.time_out(world.stack, tcp, now)
    elif verb == 4:
        lifecycle.on_deadline(world.stack, tcp, now)
    elif verb >= 5:
        lifecycle.set_paused(tcp, verb == 5, now)


def in_the_simulator():
    scenario = network(sender=recorder, rtt="100ms", segment_size=f"{MSS}B")
    sim = Simulation(load_scenario(scenario))
    entry = Entry(act, (layout(World), int, layout(Frame), float))
    function = loader.load("a scripted simulator", {"act": entry}).function("act")
    frame, arrived, sent_at = new(Frame), set(), {}

    def do(verb, now):
        function(address_of(sim.world), VERBS.index(verb), address_of(frame), now)

    do("open", BEGIN)
    tcp = sim.socket(0)
    for now, verb, segments, _, _ in SCRIPT:
        if tcp.c.timer <= now:
            do("deadline", tcp.c.timer)
        if verb == "send":
            for frame.seq in segments:
                sent_at[frame.seq] = now
                do(verb, now)
        elif verb == "ack":
            arrived |= set(segments)
            frame.seq, frame.stamp = min(set(range(99)) - arrived), sent_at[segments[-1]]
            frame.block_count = max(arrived) > frame.seq
            frame.blocks[0] = 1, max(arrived) + 1 - frame.seq
            do(verb, now)
        else:
            do(verb, now)
    return table(sim.sender_state(0))


def in_the_kernel_host():
    """The event holds the counters of Linux's `tcp_sock`, kept here as tcp_rate.c keeps them."""
    binding, state = Binding(recorder, recorder.options()), new(Calls)
    record = new(host.Host, hooks=address_of(binding.hooks))
    peer, answer = new(host.Peer, state=address_of(state)), new(protocol.Answer)
    records = (host.Host, host.Peer, protocol.Event, protocol.Answer)
    entry = Entry(host.respond, tuple(map(layout, records)))
    respond = loader.load("a scripted kernel", {"respond": entry}).function("respond")
    e = new(protocol.Event, mss=MSS, cwnd=10, ssthresh=protocol.NO_SSTHRESH, srtt_8us=800_000)
    sent, first_tx, delivered_us = {}, 0, 0

    def report(kind, now, cut=False):
        e.kind, e.now_us, e.first, e.cut = kind, round(1e6 * now), kind == protocol.OPENED, cut
        respond(*map(address_of, (record, peer, e, answer)))

    report(protocol.OPENED, BEGIN)
    for now, verb, segments, lost, phase in SCRIPT:
        now_us, e.prior_in_flight = round(1e6 * now), e.in_flight
        e.lost += len(lost)
        e.in_flight -= len(lost)
        if verb == "send":
            if e.delivered == len(sent):
                first_tx = delivered_us = now_us
            for seq in segments:
                sent[seq] = now_us, e.delivered, first_tx, delivered_us, seq in sent
            e.sent += len(segments)
            e.in_flight += len(segments)
            e.was_limited, e.most_in_flight = segments[0] < 8, e.in_flight
        elif verb == "ack":
            e.sent_at_us, e.prior_delivered, began, prior_us, resent = sent[segments[-1]]
            e.interval_us = max(e.sent_at_us - began, now_us - prior_us)
            e.rtt_us = 0 if resent else now_us - e.sent_at_us
            first_tx, delivered_us = e.sent_at_us, now_us
            e.acked, e.newly_lost = len(segments), len(lost)
            e.delivered += e.acked
            e.in_flight -= e.acked
            if phase is not None:
                e.phase = phase
                report(protocol.PHASE, now, cut=phase != OPEN)
            report(protocol.ACK, now)
        elif verb == "time_out":
            e.phase = LOSS
            report(protocol.PHASE, now, cut=True)
        elif verb == "resume":  # the shim cuts a window of 32 segments
            e.cwnd, e.ssthresh, e.app_limited = 10, 24, True
            report(protocol.RESTART, now, cut=True)
    return table(state)


def in_quic():
    cc = Controller(Binding(recorder, recorder.options()), max_datagram_size=MSS)
    cc.handle_event(cc.on_rtt_measurement, now=BEGIN, rtt=HANDSHAKE_RTT)
    packets = {}

    def recover(now, verb, segments, lost):
        for seq in segments:
            cc.on_packet_acked(now=now, packet=packets[seq])
        if segments and not packets[seq].resent:  # TCP can take no sample from these
            cc.on_rtt_measurement(now=now, rtt=now - packets[seq].sent_time)
        if lost:
            cc.on_packets_lost(now=now, packets=[packets[seq] for seq in lost])
        if verb == "time_out":
            cc.on_persistent_congestion()

    for now, verb, segments, lost, _ in SCRIPT:
        if verb == "send":
            for seq in segments:
                packet = types.SimpleNamespace(sent_time=now, sent_bytes=MSS, resent=seq in packets)
                packets[seq] = packet
                cc.on_packet_sent(packet=packet)
        elif verb in ("pause", "resume"):
            assert cc.next_send_time(now) is None
        else:
            cc.handle_event(recover, now=now, verb=verb, segments=segments, lost=lost)
    return table(cc._state)


def table(calls):
    return [dict(zip(COLUMNS, row, strict=True)) for row in calls.rows[: calls.count].tolist()]


@pytest.fixture(scope="module")
def simulated():
    return in_the_simulator()


def test_the_script_reaches_every_hook_in_the_documented_order(simulated):
    assert " ".join(HOOKS[int(call["hook"])].removeprefix("on_") for call in simulated) == (
        "start ack congestion ack ack ack recovered ack congestion timeout recovered ack ack "
        "timer restart ack"
    )
    assert (simulated[0]["ssthresh"], simulated[-1]["cwnd"]) == (math.inf, 10 * MSS)
    assert {call["cwnd_limited"] for call in simulated if call["acked"]} == {0, 1}


@pytest.mark.parametrize("run", [in_the_kernel_host, in_quic])
def test_every_host_calls_the_hooks_as_the_simulator_does(simulated, run):
    for call, expected in zip(run(), simulated, strict=True):
        assert call == pytest.approx(expected)

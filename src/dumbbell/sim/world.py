"""The whole state of a simulation, as data."""

from dumbbell.interface import Random
from dumbbell.native.records import Record, Ref, Ring, Span
from dumbbell.sim.event_queue import EventQueue
from dumbbell.sim.fair_share import FluidNetwork
from dumbbell.sim.link import LinkState, LinkTotals
from dumbbell.sim.packets import Frame, FrameList
from dumbbell.sim.prefetching import Trail
from dumbbell.sim.tcp.state import FlowState, Socket, Stack, Transfer


class DelayLine(Record):
    """Packets in order of `due`, so that only the head is in the event queue."""

    line: FrameList
    batch: float  # above 0: packets leave together, at multiples of this
    trail: Trail


class Port(Record):
    """Where a link meets the event loop."""

    link: Ref[LinkState]
    delay_line: int  # for a wire that delays
    wake: float  # no later than its queue's timer
    filling_bytes: int  # this and the rest are for `engine.endpoint_noise`
    packet_time: float
    random: Random
    trail: Trail


class FlowSeries(Record):
    """The result's own columns, with a row for each time and flow. They can be large."""

    goodput_mbps: Span[float]
    rtt_ms: Span[float]
    cwnd_bytes: Span[float]
    pacing_mbps: Span[float]
    retransmits: Span[int]
    reward: Span[float]
    action: Span[float]
    migrations: Span[float]


class LinkSample(Record):
    totals: LinkTotals
    backlog: int
    probability: float
    reward: float
    action: float


class Horizon(Record):
    """Retransmission timers that are due after `time` are not in the event queue.

    Nearly all of them are put off by an ACK long before they are due. See `connections.look_ahead`.
    """

    time: float
    step: float
    arrivals: int  # at all links, when `time` was last moved


class World(Record):
    now: float
    # Packet events are frequent and need few slots, so they have a small event queue of their own.
    traffic: EventQueue  # a slot for each link, unless there is only one, then for each delay line
    link_wins_tie: bool  # as in an event queue, where the slot that was scheduled last wins
    timers: EventQueue  # a slot for the next transfer, for each link, then for each socket
    ack_wake: float  # no later than the first delayed ACK
    horizon: Horizon
    stack: Stack
    fluid: FluidNetwork
    ports: Span[Port]
    has_one_link: bool
    delay_lines: Span[DelayLine]
    flows: Span[FlowState]
    transfers: Span[Transfer]  # in order of start
    started: int
    sockets: Ring[Ref[Socket]]  # by timer slot
    timer_slots: int

    warm: bool
    sample_times: Span[float]
    samples: int
    flow_series: FlowSeries
    link_samples: Span[LinkSample]  # a row of links for each time

    is_capturing: bool
    captured_link: int
    capture: Span[Frame]  # copies, with the time in `due`; Python empties it
    captured: int

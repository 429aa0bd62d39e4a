"""The records of a connection, and of the flow and group that it belongs to."""

from typing import Annotated

from dumbbell.interface import Ack, Ints, Shape
from dumbbell.native.allocator import Allocator, double
from dumbbell.native.primitives import unlikely
from dumbbell.native.records import Int8, Int32, Record, Ref, Ring, Span
from dumbbell.runtime.app_driver import AppDriver, AppSetup
from dumbbell.runtime.binding import HookTable
from dumbbell.runtime.driver import Driver
from dumbbell.sim.histogram import Histogram, PendingBins, Percentiles
from dumbbell.sim.packets import SACK_BLOCKS, Frame, FrameList, Pool


class FlowGroup(Record):
    """What the flows of one `[[flow]]` table share."""

    hooks: Ref[HookTable]
    mss: int
    rtt: float
    path: Span[int]
    ack_path: Span[int]
    has_ack_path: bool
    return_line: int  # the delay line that holds its ACKs for `rtt`
    ecn: Int8  # the codepoint of its data
    exact_ecn: bool
    skips_rate: bool  # its sender reads none of `rate.ACK_FIELDS`
    reliable: bool
    owns_window: bool
    sack: bool
    delayed_ack: bool
    growth_per_ack: bool
    crosses_capture: bool
    messages: bool  # its application writes messages, so any segment may be short
    echoes: bool  # those are datagrams, which the receiver sends back
    has_app: bool  # its application has hooks
    app: Ref[AppSetup]
    stop: float
    initial_window: int
    max_segments: int  # the receiver's window
    max_rate: float  # payload bits a second; 0 for no limit
    spare: Ref["Socket"]


class FlowTotals(Record):
    """Counts since the start of the run."""

    delivered: int  # payload that reached the receiver for the first time
    rtt_sum: float
    rtt_count: int
    scheduled_delay_sum: float  # the part of `rtt_sum` that links' delay schedules and traces added
    sent: int  # segments
    retransmits: int
    timeouts: int


class PacketFates(Record):
    """What became of the packets that a flow sent after the warm-up."""

    datagrams: int  # that arrived; the next three describe these
    delay_sum: float  # one way, without the propagation delay
    last_delay: float
    jitter_sum: float
    dropped: int  # by a queue or a policer
    lost: int  # on the wire


class FlowState(Record):
    """One row of the result: a single transfer, or a stream of short ones.

    Most packets touch only two cache lines: that of `totals`, and that in which `batch` begins.
    """

    totals: FlowTotals
    last_delivery: float
    group: Ref[FlowGroup]
    socket: Ref["Socket"]  # its latest, which another flow may have reused since
    app: Ref[AppDriver]
    opened: int  # connections, if its application has several
    fates: PacketFates
    drops: int  # by queues and policers, since the start of the run
    batch: PendingBins
    queueing: Histogram  # of RTT, or datagram delay, above the base; empty once the flow has ended
    unfinished: int  # transfers
    at_warmup: FlowTotals
    at_sample: FlowTotals  # when the series last had a row added
    percentiles: Percentiles


class Transfer(Record):
    start: float
    size: int
    flow: int
    seed: int
    completed_at: float  # NaN until then


class Segment(Record):
    """The scoreboard's entry for an unacknowledged segment."""

    sent_at: float
    order: int  # counts the connection's transmissions, up to this segment's latest
    delivered: float  # this and the next two: the connection's values when it was sent
    delivered_at: float
    first_sent_at: float
    prior_lost: float  # this and the next: for the `Ack` fields of the same names
    tx_in_flight: float
    skip: Int32  # once SACKed: the next this many, itself included, are all SACKed
    lost: bool  # and not yet sent again
    resent: bool
    app_limited: bool


class Fifo(Record):
    seqs: Ring[int]
    head: int
    tail: int


class Scoreboard(Record):
    una: int  # the oldest unacknowledged segment
    nxt: int  # the first never sent
    flight: Int32  # sent, and neither acknowledged nor thought lost
    sacked: Int32
    lost: Int32  # waiting to be sent again
    dupacks: Int32  # without SACK: segments that duplicate ACKs say have left the network
    transmissions: int
    segments: Ring[Segment]
    rack_order: int  # the most recently sent segment known to have arrived
    rack_sent_at: float
    rack_acked_at: float
    fack: int  # one past the highest segment that has been SACKed
    resent_flight: Int32  # the part of `flight` that is retransmissions: Linux's retrans_out
    reordering_seen: bool

    rack_next: int  # RACK has finished with first transmissions below this
    resent: Fifo  # retransmissions in flight, oldest first
    to_resend: Fifo
    to_resend_first: Fifo  # lost retransmissions, which are the oldest holes


class HeldSegment(Record):
    """A segment held out of order. The two ends of a run of them point at each other."""

    after: int  # its sequence number plus one, so that a stale or zeroed entry matches nothing
    other_end: int


class Receiver(Record):
    nxt: int
    unacked: bool  # a segment has come since the last ACK
    last_marked: bool
    quick: Int8  # ACKs still to send without delay
    held: Int32  # segments out of order
    marks: Int32
    echo: float
    last_arrival: float
    scheduled_delay: float  # of the segment whose ACK is being delayed
    ack_at: float  # the delayed ACK's deadline, while `unacked`
    earlier: Ref["Socket"]  # its neighbours in `Stack.waiting`
    later: Ref["Socket"]
    runs: Ring[HeldSegment]


class Estimator(Record):
    """Linux's RTT variance, which rises at once and falls once a round."""

    mdev: float
    mdev_max: float
    rttvar: float
    round_end: int
    rto: float


class ReorderingWindow(Record):
    """How far D-SACKs have widened RACK's allowance (RFC 8985, section 6.2, step 4)."""

    extra_steps: int  # each is a quarter of the least RTT
    persist: int  # recoveries until it narrows again
    round_end: int  # it widens no further until this segment is acknowledged


class Undo(Record):
    """What can show the latest fast recovery to have been needless."""

    possible: bool
    first: int  # `board.una` when it began: Linux's undo_marker
    retransmits: int  # that no D-SACK has reported: undo_retrans
    resent_at: float  # of the first of them: retrans_stamp


class Socket(Driver):
    """Both ends of one connection. Sockets are recycled, with their rings, within a group."""

    # With many flows, each cache line of a socket costs a wait. So fields are in order of use.
    # Every ACK uses these, up to the middle of `board`.
    available: int  # segments that the application has written
    wake: float  # no later than any of its deadlines
    app_wake: float  # the application's timer, or the flow's stop
    retransmit_at: float
    pace_at: float  # when the pacer will release the next burst, if one is waiting
    limited_until: int  # window validation, as in tcp_cwnd_validate
    delivered_at: float  # this and the next two: delivery-rate estimation
    first_sent_at: float
    app_limited_until: float
    probe_end: int  # `board.nxt` when the tail-loss probe left; 0 if none is out
    prr_out: int
    slot: Int32  # in the event queue of timers
    marks: Int32  # as last reported
    timeouts: Int32  # in a row
    retransmit_for: Int8  # `timers.TIMEOUT`, `PROBE` or `REORDERING`
    probe_resent: bool
    skips_rate: bool  # as in its group
    board: Scoreboard

    # Recovery from a loss uses these, and the rest of `board`.
    recover: int  # `board.nxt` when the current phase began
    undo_before: float  # an ACK that echoes an earlier time shows a timeout to be spurious
    prr_delivered: int
    undo: Undo

    paced_at: float  # when the pacer last released a burst
    paced_bytes: float
    paced_rate: float  # the pacing rate at that time

    # Both ends use these.
    estimator: Estimator
    group: Ref[FlowGroup]
    flow: Ref[FlowState]
    id: int  # in each of its packets; -1 once closed
    last: int  # the final segment

    receiver: Receiver

    # Few packets need the rest.
    last_size: int
    reordering: ReorderingWindow
    paused: bool
    is_shut: bool  # the application will write no more
    offered: int  # bytes that the fair shares have been told of
    transfer: Ref[Transfer]
    next: Ref["Socket"]  # while spare
    app: Ref[AppDriver]
    connection: int  # its number among the application's
    written: int  # this and the next: for messages only, in bytes
    starts: Ring[int]  # where each segment begins, from `board.una` up to and including `board.nxt`
    recent_blocks: Annotated[Ints, Shape(SACK_BLOCKS, 2)]  # those of the receiver's last ACK


class NewlyAcked(Record):
    """The segments that one ACK is the first to cover."""

    count: int
    newest: Ref[Segment]
    first_sent_at: float
    ambiguous: bool  # one of them was retransmitted, so the ACK cannot time it (Karn)


class Waiting(Record):
    """The receivers that hold back an ACK. All wait equally long, so a list keeps them in order."""

    first: Ref[Socket]
    last: Ref[Socket]


class Stack(Record):
    """What all connections share."""

    pool: Pool
    outbox: FrameList  # packets for the network to take
    waiting: Waiting
    news: NewlyAcked
    ack: Ack
    measure_from: float
    cached_packets: int  # how many fit in the processor's cache, beside the open sockets


def update_in_flight(tcp: Socket) -> None:
    """Comes before each report to the driver."""
    tcp.c.in_flight = float(pipe(tcp)) * tcp.c.mss


def receiver_time(tcp: Socket, now: float) -> float:
    """When a packet that leaves its last link now reaches the receiver. See `engine`."""
    return now + tcp.group.rtt / 2.0


def is_measured(stack: Stack, frame: Frame) -> bool:
    """Whether a data packet was sent after the warm-up, whose last moment belongs to it."""
    return frame.stamp > stack.measure_from or stack.measure_from == 0.0


def count_discard(stack: Stack, flow: FlowState, frame: Frame) -> None:
    """A link has dropped or lost one of the flow's data packets."""
    flow.drops += not frame.lost_on_wire
    if is_measured(stack, frame):
        flow.fates.lost += frame.lost_on_wire
        flow.fates.dropped += not frame.lost_on_wire


def pipe(tcp: Socket) -> int:
    """Segments in the network (RFC 6675)."""
    board = tcp.board
    return board.flight if tcp.group.sack else max(board.flight - board.dupacks, 0)


def bytes_sent(tcp: Socket) -> int:
    """Of an application's messages, not counting retransmissions."""
    return tcp.starts[tcp.board.nxt]


def payload(tcp: Socket, seq: int) -> int:
    if tcp.group.messages:
        return tcp.starts[seq + 1] - tcp.starts[seq]
    return tcp.last_size if unlikely(seq == tcp.last) else tcp.group.mss


def append(allocator: Allocator, fifo: Fifo, seq: int) -> None:
    if fifo.tail - fifo.head == fifo.seqs.length:
        double(allocator, fifo.seqs)
    fifo.seqs[fifo.tail] = seq
    fifo.tail += 1

"""Load what the next packets will need while the present one is handled.

With thousands of flows every packet would otherwise wait for memory several times over: for
itself, for its socket, and for what the socket points to. The first two are prefetched several
packets ahead, and the third one packet ahead. This changes no result.
"""

from typing import Annotated

from dumbbell.native.primitives import choose, item_size, likely, prefetch, unlikely
from dumbbell.native.records import LINE, Ints, Record, Shape, address_of, at, layout
from dumbbell.sim.packets import Frame, Pool
from dumbbell.sim.tcp.state import Fifo, Socket, Stack

CACHED_PACKETS = 4096  # so many stay in the processor's cache without help
PACKETS_PER_SOCKET = 8  # a socket takes as much of that cache as this many
DEPTH = 4  # how many packets ahead; a power of two
STATE_BYTES = 4 * LINE  # of a sender's state, where most keep what every ACK uses
# The parts of a socket that an ACK's arrival uses, and that a segment's does.
SENDER_END = layout(Socket).offset("receiver")
RECEIVER_START = layout(Socket).offset("group") & -LINE
RECEIVER_END = layout(Socket).offset("last_size")


class Trail(Record):
    """The addresses of the last frames that joined a line."""

    count: int
    frames: Annotated[Ints, Shape(DEPTH)]


def is_worthwhile(stack: Stack) -> bool:
    return stack.pool.in_use > stack.cached_packets


def note(trail: Trail, frame: Frame) -> None:
    """Point the frame DEPTH places ahead at this one. If it has left, the hint does no harm."""
    place = trail.count & (DEPTH - 1)
    earlier = at(Frame, trail.frames[place])
    if likely(earlier):
        earlier.ahead, earlier.owner_ahead = frame, frame.owner
    trail.frames[place] = address_of(frame)
    trail.count += 1


def prepare_sender(socket: int) -> None:
    for offset in range(0, SENDER_END, LINE):
        prefetch(socket + offset)


def prepare_frame(frame: Frame) -> None:
    prefetch(address_of(frame))
    prefetch(address_of(frame) + LINE)


def prepare_segment(first: Frame) -> None:
    """`first` is the head of a link's queue, and may be null."""
    if unlikely(not first or not first.ahead):
        return
    prepare_frame(first.ahead)
    for offset in range(RECEIVER_START, RECEIVER_END, LINE):
        prefetch(first.owner_ahead + offset)
    tcp = at(Socket, first.owner)
    prefetch(address_of(tcp.flow.totals))
    runs = tcp.receiver.runs
    may_be_held = (first.seq > tcp.receiver.nxt + 1) & (runs.length > 0)
    prefetch(choose(may_be_held, address_of(runs[first.seq]), address_of(first)))


def prepare_ack(pool: Pool, first: Frame) -> None:
    """`first` is the head of a delay line, and may be null."""
    if unlikely(not first or not first.ahead):
        return
    prepare_frame(first.ahead)
    prepare_frame(pool.spare if pool.spare else first)
    prepare_sender(first.owner_ahead)
    tcp = at(Socket, first.owner)
    board, flow = tcp.board, tcp.flow
    prefetch(address_of(flow.totals))
    prefetch(address_of(flow.batch))
    if not tcp.group.reliable:  # it has no scoreboard
        return
    prefetch(tcp.state)
    if tcp.hooks.state_size > LINE:
        for offset in range(LINE, STATE_BYTES, LINE):
            prefetch(tcp.state + offset)
    for seq in (first.seq - 2, first.seq - 1, board.nxt, board.nxt + 1):
        prefetch(address_of(board.segments[seq]))
    if first.block_count:
        for seq in (first.seq, first.seq + first.blocks[0, 1] - 1, board.rack_next):
            prefetch(address_of(board.segments[seq]))
        prepare_fifo(board.resent)
        prepare_fifo(board.to_resend)


def prepare_fifo(fifo: Fifo) -> None:
    seqs = fifo.seqs
    prefetch(seqs.address + item_size(seqs) * (fifo.head & max(seqs.length - 1, 0)))

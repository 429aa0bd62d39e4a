"""Packets, recycled through a pool and chained into first-in first-out lists."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from dumbbell.interface import Packet
from dumbbell.native.allocator import Allocator, allocate
from dumbbell.native.primitives import size_of, unlikely
from dumbbell.native.records import NULL, Int8, Int32, Record, Ref, Shape, at

SACK_BLOCKS = 3  # what fits beside TCP's timestamp option


class Frame(Record):
    """A packet, with the fields that are hidden from a queue algorithm."""

    next: Ref["Frame"]
    due: float  # when it leaves the delay line that it is in
    packet: Packet
    owner: int  # the host's own: in the simulator, the address of the socket
    seq: int  # of a segment; in an ACK, the next one expected
    stamp: float  # when it was sent; in an ACK, the echo of that (RFC 7323)
    scheduled_delay: float  # that links have added so far; an ACK starts from its segment's
    hop: Int8  # links crossed so far
    was_marked: bool  # it was already CE-marked when it reached its current link
    lost_on_wire: bool  # in a link's `discarded`; otherwise its policer or queue dropped it
    is_ack: bool
    duplicate: bool  # the ACK answers a segment that had arrived before (RFC 2883)
    block_count: Int8
    marks: Int32  # CE-marked segments that the receiver has seen, modulo 2**31
    blocks: Annotated[NDArray[np.int32], Shape(SACK_BLOCKS, 2)]  # [start, end), from `seq`
    duplicate_at: Int32  # which segment that was, from `seq`: the D-SACK block
    ahead: Ref["Frame"]  # probably a later frame of its line: only a hint to prefetch
    owner_ahead: int  # likewise, the owner of a later frame


class FrameList(Record):
    head: Ref[Frame]
    tail: Ref[Frame]


class Pool(Record):
    allocator: Allocator
    spare: Ref[Frame]
    in_use: int


def take(pool: Pool) -> Frame:
    """A frame whose fields are not cleared: the caller must set all that it uses."""
    pool.in_use += 1
    frame = pool.spare
    if unlikely(not frame):
        return at(Frame, allocate(pool.allocator, size_of(Frame)))
    pool.spare = frame.next
    return frame


def recycle(pool: Pool, frame: Frame) -> None:
    pool.in_use -= 1
    frame.next = pool.spare
    pool.spare = frame


def push(line: FrameList, frame: Frame) -> None:
    frame.next = NULL
    if line.head:
        line.tail.next = frame
    else:
        line.head = frame
    line.tail = frame


def pop(line: FrameList) -> Frame:
    frame = line.head
    line.head = frame.next
    return frame

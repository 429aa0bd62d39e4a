"""The earliest of many deadlines, as a tournament tree.

Each owner has one fixed slot, and an update walks to the root without a branch to mispredict.
Node 1 is the root, and the slots are the second half of the nodes.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dumbbell.native.allocator import Allocator, allocate
from dumbbell.native.primitives import bits_float, choose, copy, float_bits, item_size, libc, rarely
from dumbbell.native.records import Record, Span, address_of, dtype_of, point


class Node(Record):
    time: int  # a float's bits, which order as the times do and compare faster
    slot: int


class EventQueue(Record):
    nodes: Span[Node]


def next_time(events: EventQueue) -> float:
    return bits_float(events.nodes[1].time)


def next_slot(events: EventQueue) -> int:
    return events.nodes[1].slot


def schedule(events: EventQueue, slot: int, when: float) -> None:
    nodes = events.nodes
    time = float_bits(when)
    index = (nodes.length >> 1) + slot
    nodes[index].time = time
    while index > 1:
        rival = nodes[index ^ 1]
        rival_wins = rival.time < time
        time, slot = choose(rival_wins, rival.time, time), choose(rival_wins, rival.slot, slot)
        index >>= 1
        nodes[index].time = time
        nodes[index].slot = slot


def empty(events: EventQueue, slots: int) -> NDArray[Any]:
    """In Python: give an event queue a fixed number of slots, due never. Keep the array alive."""
    size = 1 << (slots - 1).bit_length()
    nodes = np.zeros(2 * size, dtype_of(Node))
    nodes["time"] = np.float64(math.inf).view(np.int64)
    nodes["slot"][size:] = np.arange(size)
    point(events.nodes, nodes)
    return nodes


@rarely
def reserve(allocator: Allocator, events: EventQueue, slots: int) -> None:
    """Make room for this many slots. New ones are due never."""
    nodes = events.nodes
    had = nodes.length >> 1
    if slots <= had:
        return
    size = 1
    while size < slots:
        size *= 2
    old = nodes.address
    nodes.address = allocate(allocator, 2 * size * item_size(nodes))
    nodes.length = 2 * size
    libc("memmove", address_of(nodes[size]), old + had * item_size(nodes), had * item_size(nodes))
    for slot in range(had, size):
        nodes[size + slot].time = float_bits(math.inf)
        nodes[size + slot].slot = slot
    for index in range(size - 1, 0, -1):
        left, right = nodes[2 * index], nodes[2 * index + 1]
        copy(nodes[index], right if right.time < left.time else left)

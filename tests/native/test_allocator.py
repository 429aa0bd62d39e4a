"""Rings keep their items as they grow and shrink, while their old memory is used again."""

import ctypes
import functools

from hypothesis import given
from hypothesis import strategies as st

from dumbbell.native import allocator, loader
from dumbbell.native.allocator import Allocator
from dumbbell.native.entry import Entry
from dumbbell.native.records import Record, Ring, address_of, layout, new


class Queue(Record):
    items: Ring[int]
    head: int
    tail: int


def put(memory, queue, item):
    if queue.tail - queue.head == queue.items.length:
        allocator.double(memory, queue.items)
    queue.items[queue.tail] = item
    queue.tail += 1


def get(memory, queue):
    queue.head += 1
    item = queue.items[queue.head - 1]
    if queue.items.length > max(2 * (queue.tail - queue.head), 8):
        allocator.halve(memory, queue.items, queue.head, queue.tail)
    return item


@functools.cache
def compiled():
    memory, queue = layout(Allocator), layout(Queue)
    entries = {
        "put": Entry(put, (memory, queue, int)),
        "get": Entry(get, (memory, queue), int),
        "allocate": Entry(allocator.allocate, (memory, int), int),
        "release": Entry(allocator.release, (memory,)),
    }
    return list(map(loader.load("a test", entries).function, entries))


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-80, 80)), max_size=30))
def test_rings_that_share_an_allocator_keep_their_items(steps):
    put, get, allocate, release = compiled()
    memory, queues, expected = new(Allocator), [new(Queue) for _ in range(3)], [[], [], []]
    for number, (which, count) in enumerate(steps):
        where = address_of(memory), address_of(queues[which])
        for item in range(1 + 100 * number, 1 + 100 * number + count):
            put(*where, item)
            expected[which].append(item)
        for _ in range(min(-count, len(expected[which]))):
            assert get(*where) == expected[which].pop(0)
        size = 8 * abs(count)
        assert not any(ctypes.string_at(allocate(where[0], size), size))
    release(address_of(memory))


def test_growing_and_shrinking_again_and_again_takes_no_more_memory():
    put, get, _, release = compiled()
    memory, queue = new(Allocator), new(Queue)
    used = []
    for _ in range(5):
        for item in range(1000):
            put(address_of(memory), address_of(queue), item)
        for _ in range(1000):
            get(address_of(memory), address_of(queue))
        used.append(memory.unused)
    assert len(set(used[1:])) == 1
    release(address_of(memory))

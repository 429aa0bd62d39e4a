"""Percentiles of delays in bounded memory: 64 bins to each doubling, from 8 µs to half an hour."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from dumbbell.native.allocator import Allocator, allocate, free
from dumbbell.native.primitives import (
    bits_float,
    choose,
    clear,
    float_bits,
    rarely,
    size_of,
    unlikely,
)
from dumbbell.native.records import Ints, Record, Shape, at, new

SMALLEST = 2.0**-17  # added to each delay, so that the bins are even below it
ROW_BITS = 6
SHIFT = 52 - ROW_BITS  # a float's exponent and the top six bits of its fraction make the bin
FIRST = (1023 - 17) << ROW_BITS
ROW, ROWS = 1 << ROW_BITS, 28
BINS = ROWS * ROW
LEVELS = 101
BATCH = 100  # makes a `FlowState` a whole number of cache lines
LINK_BATCH = 256


class Row(Record):
    """The bins of one doubling."""

    bins: Annotated[Ints, Shape(ROW)]


class Histogram(Record):
    """Most flows' delays span few doublings, so a row gets memory only when it is first used."""

    count: int
    low: float
    high: float
    rows: Annotated[Ints, Shape(ROWS)]  # addresses, or 0


class PendingBins(Record):
    """A flow's delays to add together, as with many flows each visit misses the cache."""

    count: int
    low: float
    high: float
    bins: Annotated[NDArray[np.int16], Shape(BATCH)]


class PendingDelays(Record):
    """A link's delays to add together, since vector instructions find their bins faster."""

    count: int
    bits: Annotated[Ints, Shape(LINK_BATCH)]  # these order as the delays do, none being negative


class Percentiles(Record):
    """The 0th to the 100th."""

    known: bool
    values: Annotated[NDArray[np.float32], Shape(LEVELS)]


def bin_of(delay: float) -> int:
    return min(max((float_bits(delay + SMALLEST) >> SHIFT) - FIRST, 0), BINS - 1)


def edge(index: int) -> float:
    return bits_float((index + FIRST) << SHIFT) - SMALLEST


def add(allocator: Allocator, histogram: Histogram, delay: float) -> None:
    if unlikely(not histogram.low <= delay <= histogram.high):
        widen(histogram, delay, delay)
    count_bin(allocator, histogram, bin_of(delay), 1)
    histogram.count += 1


def widen(histogram: Histogram, low: float, high: float) -> None:
    histogram.low = min(histogram.low, low) if histogram.count else low
    histogram.high = max(histogram.high, high)


def count_bin(allocator: Allocator, histogram: Histogram, index: int, count: int) -> None:
    if unlikely(not histogram.rows[index >> ROW_BITS]):
        histogram.rows[index >> ROW_BITS] = allocate(allocator, size_of(Row))
    at(Row, histogram.rows[index >> ROW_BITS]).bins[index & (ROW - 1)] += count


def count_in(histogram: Histogram, index: int) -> int:
    row = at(Row, histogram.rows[index >> ROW_BITS])
    return int(row.bins[index & (ROW - 1)]) if row else 0


def bins_of(histogram: Histogram) -> Ints:
    """In Python: a copy of all the bins."""
    rows = (at(Row, address) if address else new(Row) for address in histogram.rows.tolist())
    return np.concatenate([row.bins for row in rows])


def add_later(allocator: Allocator, histogram: Histogram, batch: PendingBins, delay: float) -> None:
    batch.low = choose(batch.count > 0, min(batch.low, delay), delay)
    batch.high = max(batch.high, delay)
    batch.bins[np.uint64(batch.count)] = bin_of(delay)
    batch.count += 1
    if batch.count == BATCH:
        flush(allocator, histogram, batch)


@rarely
def flush(allocator: Allocator, histogram: Histogram, batch: PendingBins) -> None:
    if batch.count:
        widen(histogram, batch.low, batch.high)
    for place in range(batch.count):
        count_bin(allocator, histogram, int(np.uint16(batch.bins[place])), 1)
    histogram.count += batch.count
    batch.count = 0


def add_wait(allocator: Allocator, histogram: Histogram, batch: PendingDelays, wait: float) -> None:
    batch.bits[np.uint64(batch.count)] = float_bits(wait)
    batch.count += 1
    if batch.count == LINK_BATCH:
        flush_waits(allocator, histogram, batch)


@rarely
def flush_waits(allocator: Allocator, histogram: Histogram, batch: PendingDelays) -> None:
    count, items = batch.count, batch.bits
    if not count:
        return
    low = high = int(items[0])
    for place in range(count):
        low, high = min(low, items[place]), max(high, items[place])
        items[place] = bin_of(bits_float(items[place]))
    widen(histogram, bits_float(low), bits_float(high))
    # On a link that is not the bottleneck, all waits are usually in one bin.
    if bin_of(bits_float(low)) == bin_of(bits_float(high)):
        count_bin(allocator, histogram, int(items[0]), count)
    else:
        for place in range(count):
            count_bin(allocator, histogram, int(np.uint16(items[place])), 1)
    histogram.count += count
    batch.count = 0


def summarise(histogram: Histogram, out: Percentiles) -> None:
    out.known = histogram.count > 0
    if not out.known:
        return
    index = bin_of(histogram.low)
    before = 0
    for level in range(LEVELS):
        rank = histogram.count * level / (LEVELS - 1)
        while before + count_in(histogram, index) < rank:
            before += count_in(histogram, index)
            index += 1 if histogram.rows[index >> ROW_BITS] else ROW
        low = max(edge(index), histogram.low)
        high = min(edge(index + 1), histogram.high) if index < BINS - 1 else histogram.high
        # The first bin is narrower than any packet's time on a link: it holds the zeros.
        share = (rank - before) / count_in(histogram, index) if index else 0.0
        out.values[level] = low + share * (high - low)


def reset(allocator: Allocator, histogram: Histogram) -> None:
    for row in range(ROWS):
        if histogram.rows[row]:
            free(allocator, int(histogram.rows[row]), size_of(Row))
    clear(histogram)

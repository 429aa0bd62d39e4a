"""An allocator for compiled code. Memory goes back to the system only all at once."""

import mmap
from typing import Annotated, Any

from dumbbell.native.primitives import float_bits, item_size, libc, rarely, size_of
from dumbbell.native.records import LINE, Ints, Record, Ref, Ring, Shape, address_of, at

FIRST_BLOCK = 1 << 16
LARGEST_BLOCK = 1 << 24
HUGE_PAGE = 1 << 21
USE_HUGE_PAGES = getattr(mmap, "MADV_HUGEPAGE", 0)  # Linux only


class Block(Record):
    previous: Ref["Block"]


class Allocator(Record):
    last: Ref[Block]
    unused: int  # the address of the newest block's unused part
    end: int
    total: int  # bytes taken from the system
    spare: Annotated[Ints, Shape(64)]  # for each power of two, a list of freed pieces of that size


def size_class(size: int) -> int:
    """The base 2 logarithm, rounded down."""
    return (float_bits(float(size)) >> 52) - 1023


@rarely
def allocate(allocator: Allocator, size: int) -> int:
    """The address of `size` zeroed bytes, aligned to a cache line."""
    size = (max(size, 1) + LINE - 1) & -LINE
    reused = int(allocator.spare[size_class(size)])
    if reused and not size & (size - 1):
        allocator.spare[size_class(size)] = address_of(at(Block, reused).previous)
        return libc("memset", reused, 0, size)
    if allocator.unused + size > allocator.end:
        # Past a modest size, page faults and TLB misses cost more than zeroing a huge page does.
        is_huge = allocator.total + size >= HUGE_PAGE // 4
        alignment = HUGE_PAGE if is_huge and USE_HUGE_PAGES else LINE
        length = min(max(allocator.total, FIRST_BLOCK), LARGEST_BLOCK)
        length = (max(size, length) + alignment - 1) & -alignment
        block = at(Block, libc("calloc", size_of(Block) + alignment + length, 1))
        if not block:
            raise MemoryError("the simulation ran out of memory")
        allocator.unused = (address_of(block) + size_of(Block) + alignment - 1) & -alignment
        allocator.end = allocator.unused + length
        if USE_HUGE_PAGES:  # noqa: SIM102  (tested alone, so Numba drops madvise outside Linux)
            if is_huge:
                libc("madvise", allocator.unused, length, USE_HUGE_PAGES)
        block.previous = allocator.last
        allocator.last = block
        allocator.total += length
    allocator.unused += size
    return allocator.unused - size


def free(allocator: Allocator, address: int, size: int) -> None:
    """Let `allocate` use a piece again, for a size up to this one."""
    if size >= LINE:
        at(Block, address).previous = at(Block, allocator.spare[size_class(size)])
        allocator.spare[size_class(size)] = address


def release(allocator: Allocator) -> None:
    while allocator.last:
        block = allocator.last
        allocator.last = block.previous
        libc("free", block)


@rarely
def double(allocator: Allocator, ring: Ring[Any]) -> None:
    """Double a ring. Both halves get the old items, so every index still finds its item."""
    size = ring.length * item_size(ring)
    ring.length = max(2 * ring.length, 8)
    old = ring.address
    ring.address = allocate(allocator, ring.length * item_size(ring))
    libc("memmove", ring.address, old, size)
    libc("memmove", ring.address + size, old, size)
    free(allocator, old, size)


def halve(allocator: Allocator, ring: Ring[Any], first: int, end: int) -> None:
    """Halve a ring, and keep its items from `first` up to `end`, which must fit."""
    old, mask, size = ring.address, ring.length - 1, item_size(ring)
    ring.length >>= 1
    ring.address = allocate(allocator, ring.length * size)
    for index in range(first, end):
        target = ring.address + (index & (ring.length - 1)) * size
        libc("memmove", target, old + (index & mask) * size, size)
    free(allocator, old, 2 * ring.length * size)

"""Python's side of the memory that compiled code works in."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dumbbell.native import allocator, loader
from dumbbell.native.entry import Entry
from dumbbell.native.records import Span, address_of, aligned_zeros, dtype_of, layout, point
from dumbbell.sim.service import Cycle

RELEASE = Entry(allocator.release, (layout(allocator.Allocator),))


def release_with(owner: object, library: loader.Library, record: allocator.Allocator) -> None:
    """Free an allocator's memory when `owner` is collected. `library` must hold `RELEASE`."""
    release = library.function("release")
    weakref.finalize(owner, lambda: release(address_of(record))).atexit = False


class Arrays(list[NDArray[Any]]):
    """Points spans at arrays, and keeps those arrays alive."""

    def values(self, span: Span[Any], values: Any, dtype: Any = float) -> NDArray[Any]:
        self.append(np.ascontiguousarray(values, dtype))
        point(span, self[-1])
        return self[-1]

    def records(self, span: Span[Any], cls: Any, length: int) -> NDArray[Any]:
        """Zeroed records, of which the first begins a cache line."""
        return self.values(span, aligned_zeros(length * layout(cls).size).view(dtype_of(cls)), None)

    def cycle(self, cycle: Cycle, ends: Any, values: Any) -> None:
        cycle.end = self.values(cycle.ends, ends)[0]
        self.values(cycle.values, values)

"""Operations for compiled code. `lowering` gives them their meaning."""

from collections.abc import Callable
from typing import Any, TypeVar

from dumbbell.native.records import Record, Span

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def rarely(function: F) -> F:
    """Mark a function as seldom called, so that its code is kept out of its callers' way."""
    vars(function)["is_rare"] = True
    return function


def choose(condition: bool, a: T, b: T) -> T:
    """`a if condition else b`, with no branch, for a condition that no processor can predict."""
    return a if condition else b


def unlikely(condition: Any) -> bool:
    """As in Linux: the condition's truth, and a hint to keep its branch off the usual path."""
    return bool(condition)


def likely(condition: Any) -> bool:
    return bool(condition)


class Hook(Record):
    """A compiled function held by address, so that caller and callee are cached apart."""

    address: int  # 0 if there is none
    error: int  # the exception that it raised, for `loader.exception_at`


def invoke(hook: Hook, *arguments: Any) -> int:
    """Call a hook with records, addresses and floats. Its exception passes through."""
    raise NotImplementedError


def libc(name: str, *arguments: Any) -> int:
    """Call a C function whose arguments and result are all 64-bit words."""
    raise NotImplementedError


def size_of(cls: type[Record]) -> int:
    raise NotImplementedError


def item_size(span: Span[Any]) -> int:
    raise NotImplementedError


def copy(target: Record, source: Record) -> None:
    raise NotImplementedError


def clear(record: Record) -> None:
    raise NotImplementedError


def prefetch(address: int) -> None:
    """Start loading the cache line at an address. Null is safe but slow."""
    raise NotImplementedError


def fence() -> None:
    """Keep memory accesses on their own side of this point, for memory shared with the kernel."""
    raise NotImplementedError


def float_bits(value: float) -> int:
    raise NotImplementedError


def bits_float(bits: int) -> float:
    raise NotImplementedError

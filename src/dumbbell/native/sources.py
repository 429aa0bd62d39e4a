"""Find everything that a function's machine code depends on, without importing Numba."""

import functools
import hashlib
import operator
import re
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from dumbbell.native import primitives, records
from dumbbell.native.records import Field, Kind, Layout, functions_in

_LIBRARIES = sys.stdlib_module_names | {"numpy", "numba"}
_layout_digests: weakref.WeakKeyDictionary[Layout, str] = weakref.WeakKeyDictionary()


def is_source(value: Any) -> bool:
    """Whether this is a function or module to compile along, rather than one Numba knows."""
    if isinstance(value, types.ModuleType):
        return value.__name__.partition(".")[0] not in _LIBRARIES or value.__name__ == "__main__"
    if not isinstance(value, types.FunctionType):
        return False
    home = value.__module__ or "__main__"
    if home in (primitives.__name__, records.__name__):
        return False
    return home == "__main__" or home.partition(".")[0] not in _LIBRARIES


def names_in(code: types.CodeType) -> list[str]:
    """The globals and attributes that code mentions, in its inner functions too."""
    inner = [names_in(c) for c in code.co_consts if isinstance(c, types.CodeType)]
    return sorted(set(code.co_names).union(*inner))


def fingerprint(roots: Iterable[Any], contents: Callable[[Any], Any] = lambda _: None) -> str:
    """A digest of functions and layouts, with each function, constant and record they reach.

    Plain Python can read more than compiled code can, such as a class or a dict. `contents` gives
    what counts within such an object, or None if its name or `repr` is enough.
    """
    return _digest(_Walk(contents), roots)


def current_fingerprint(roots: tuple[Any, ...]) -> str:
    """As `fingerprint`, but worked out again only if something that it covered has changed."""
    memo = _memo(roots)
    if not (memo and memo["walk"].is_current()):
        walk = _Walk(lambda _: None)
        digest = _digest(walk, roots)
        walk.finish()
        memo.update(digest=digest, walk=walk)
    return str(memo["digest"])


@functools.lru_cache(maxsize=64)
def _memo(roots: tuple[Any, ...]) -> dict[str, Any]:
    return {}


def mentions(functions: tuple[Any, ...], names: Iterable[str]) -> bool:
    """Whether these functions, or any that they reach, have one of the names in their code."""
    return not set(map(repr, names)).isdisjoint(_Walk(lambda _: None).describe(functions, []))


def _digest(walk: "_Walk", roots: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for root in roots:
        digest.update("\0".join(walk.describe(root, [])).encode())
    return digest.hexdigest()


def _digest_of_layout(plan: Layout) -> str:
    """A layout that holds no function cannot change, so it is described only once."""
    if plan not in _layout_digests:
        _layout_digests[plan] = _digest(_Walk(lambda _: None, opens_layouts=True), [plan])
    return _layout_digests[plan]


class _Walk:
    def __init__(self, contents: Callable[[Any], Any], opens_layouts: bool = False) -> None:
        self.contents = contents
        self.opens_layouts = opens_layouts
        self.seen: dict[Any, int] = {}
        self.opened: list[Any] = []  # keeps them alive, so that no other object takes their ids
        # What `is_current` looks at again. Names and functions are many, so they have flat lists.
        self.spaces: list[dict[str, Any]] = []
        self.names: list[str] = []
        self.functions: list[Any] = []
        self.watched: list[tuple[Callable[[], Iterable[Any]], list[Any]]] = []

    def watch(self, read: Callable[[], Iterable[Any]]) -> list[Any]:
        """Read objects that could be replaced later, and remember which they were."""
        self.watched.append((read, list(read())))
        return self.watched[-1][1]

    def finish(self) -> None:
        self.watch(lambda: map(dict.get, self.spaces, self.names))
        self.watch(lambda: map(operator.attrgetter("__code__"), self.functions))
        self.watch(lambda: map(operator.attrgetter("__defaults__"), self.functions))

    def is_current(self) -> bool:
        for read, before in self.watched:
            now = list(read())
            if len(now) != len(before) or not all(map(operator.is_, now, before)):
                return False
        return True

    def describe(self, value: Any, names: list[str]) -> Iterator[str]:
        if type(value) in (str, bytes, int, float, bool, types.NoneType):  # most are
            yield repr(value)
            return
        seen = self.seen
        value = getattr(value, "py_func", value)  # a function that its author gave to numba.njit
        if isinstance(value, records.RecordType):
            value = records.layout(value)
        if isinstance(value, Layout) and not (self.opens_layouts or any(functions_in(value))):
            yield _digest_of_layout(value)
        elif isinstance(value, types.ModuleType) and is_source(value):
            key = (value, *names)
            if key not in seen:
                seen[key] = len(seen)
                yield from self.describe_names(vars(value), names)
        elif isinstance(value, Layout) or is_source(value):
            if value in seen:
                yield f"again {seen[value]}"
                return
            seen[value] = len(seen)
            yield from self.describe(_parts(value), [])
            if not isinstance(value, Layout):
                self.functions.append(value)
                if value.__closure__ or value.__kwdefaults__:
                    self.watch(lambda: _cells_and_keywords(value))
                names = names_in(value.__code__)
                yield from self.describe_names(value.__globals__, names)
                for cell in value.__closure__ or ():
                    yield from self.describe(cell.cell_contents, names)
        elif isinstance(value, Field | types.CodeType):
            yield from self.describe(_parts(value), [])
        elif isinstance(value, tuple | list):
            yield f"{getattr(value, '_fields', '')}{len(value)}"
            for part in self.watch(lambda: value) if isinstance(value, list) else value:
                yield from self.describe(part, names)
        elif isinstance(value, np.ndarray):
            yield from self.watch(lambda: [sys.intern(_describe_array(value))])
        elif isinstance(value, np.dtype):
            yield repr(value)
        elif isinstance(value, frozenset):
            yield repr(sorted(map(repr, value)))
        elif isinstance(value, type) and hasattr(value, "__members__"):
            yield repr(value.__members__)
        elif id(value) in seen:
            yield f"again {seen[id(value)]}"
        elif (inside := self.contents(value)) is not None:
            seen[id(value)] = len(seen)
            self.opened.append(value)
            yield from self.describe(inside, names)
        elif name := getattr(value, "__name__", None):
            yield name
        else:  # a name may also match an object that the code never uses, whose address will change
            yield from self.watch(lambda: [sys.intern(re.sub(r" at 0x\w+", "", repr(value)))])

    def describe_names(self, space: dict[str, Any], names: list[str]) -> Iterator[str]:
        self.spaces += [space] * len(names)
        self.names += names
        for name in names:
            if name in space:
                yield name
                yield from self.describe(space[name], names)


def _describe_array(array: Any) -> str:
    return f"{array.dtype}{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"


def _cells_and_keywords(function: Any) -> list[Any]:
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return [*cells, *(function.__kwdefaults__ or {}).values()]


def _parts(value: Any) -> tuple[Any, ...]:
    if isinstance(value, Layout):
        return value.name, tuple(value.fields.items()), value.item
    if isinstance(value, Field):
        detail = records.layout(value.detail) if value.kind is Kind.REF else value.detail
        return value.kind.name, value.ctype, detail, value.writable
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_consts, value.co_names, value.co_varnames
    keywords = tuple((value.__kwdefaults__ or {}).items())
    return value.__code__, value.__defaults__, keywords, hasattr(value, "is_rare")

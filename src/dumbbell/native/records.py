"""Records: annotated classes that compiled code and Python both read as C structs."""

from __future__ import annotations

import copy
import ctypes
import enum
import functools
import math
import threading
import types
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")

Int8: TypeAlias = Annotated[int, ctypes.c_int8]
Int16: TypeAlias = Annotated[int, ctypes.c_int16]
Int32: TypeAlias = Annotated[int, ctypes.c_int32]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Ref: TypeAlias = Annotated[T, "ref"]
"""A pointer to a record, false when null. Python sees the address; `at` follows it."""

NULL: Any = None
LINE = 64  # bytes in a cache line
TABLE_BYTES = 4 * LINE

_lock = threading.RLock()
_SCALARS: dict[Any, Any] = {float: ctypes.c_double, int: ctypes.c_int64, bool: ctypes.c_bool}


class RecordType(type):
    """Lets compiled code take a record class as an argument."""


class Record(metaclass=RecordType):
    """Annotated fields that start at zero: numbers, flags, other records and arrays."""


class Shape:
    """An array field's shape, as in `Annotated[Floats, Shape("rules", 7)]`.

    A string names the option that gives that length.
    """

    def __init__(self, *lengths: int | str) -> None:
        self.lengths = lengths


class Span(Record, Generic[T]):
    """Items that lie elsewhere. Compiled code indexes it; Python uses `point` and `items`."""

    address: int
    length: int

    def __getitem__(self, index: int) -> T:
        raise NotImplementedError

    def __setitem__(self, index: int, item: T) -> None:
        raise NotImplementedError


class Ring(Span[T]):
    """A span whose length is a power of two, and whose indices wrap around."""


class Kind(enum.Enum):
    SCALAR = enum.auto()
    OPTIONAL = enum.auto()  # a float, with NaN for None
    CHOICE = enum.auto()  # an index into a Literal's strings
    ARRAY = enum.auto()
    RECORD = enum.auto()
    REF = enum.auto()
    FUNCTION = enum.auto()  # known when the code is compiled, so it takes no room


@dataclass(frozen=True)
class Field:
    """`detail` is a choice's strings, an array's (dtype, shape), a function or a record."""

    kind: Kind
    ctype: Any
    detail: Any = None
    writable: bool = True


@dataclass(frozen=True, eq=False)
class Layout:
    name: str
    fields: dict[str, Field]
    struct: Any
    item: Field | None  # of a span
    wraps: bool

    @property
    def size(self) -> int:
        return ctypes.sizeof(self.struct)

    def offset(self, name: str) -> int:
        stored = f"_{name}" if self.fields[name].kind is Kind.ARRAY else name
        return int(getattr(self.struct, stored).offset)


Lengths: TypeAlias = tuple[tuple[str, int], ...]


def layout(cls: Any, options: object = None) -> Layout:
    """The layout of a record, or of the numbers, flags and choices in an options class."""
    with _lock:  # layouts are told apart by identity, so two threads must not each make one
        return _layout(cls, tuple((name, getattr(options, name)) for name in _named_lengths(cls)))


def new(cls: type[T], options: object = None, /, **values: Any) -> T:
    """A zeroed record that Python owns."""
    return typing.cast(T, layout(cls, options).struct(**values))


def at(cls: type[T], address: Any, options: object = None) -> T:
    """The record at an address. Works in compiled code too, without `options`."""
    return typing.cast(T, layout(cls, options).struct.from_address(address))


def snapshot(record: Any) -> Any:
    """A copy of a record that Python owns."""
    return type(record).from_buffer_copy(record)


def address_of(record: Any) -> Any:
    """A record's address, which Python can store in a `Ref`. Works in compiled code too."""
    return ctypes.addressof(record)


class shared(Generic[T]):
    """A decorator for a method of an algorithm's options, whose result hooks read as an option.

    It may return a number, an array, a plain function, or a named tuple of those. It is computed
    once for each run. Hooks cannot change it, and all flows with those options read the one copy.
    """

    def __init__(self, method: Callable[[Any], T]) -> None:
        self.__wrapped__ = method

    def __get__(self, options: Any, owner: Any = None) -> T:
        return typing.cast(T, self) if options is None else self.__wrapped__(options)


def with_shared(options: T) -> T:
    """A copy of an options model in which its shared values are already computed."""
    copied = copy.copy(options)
    cls: Any = type(options)
    vars(copied).update({name: getattr(options, name) for name in _shared_names(cls)})
    return copied


def options_layout(options: Any) -> Layout:
    """The layout of options, with their shared values."""
    cls: Any = type(options)
    with _lock:
        values = tuple((name, _shared_field(getattr(options, name))) for name in _shared_names(cls))
        return _assemble(cls.__name__, (*layout(cls).fields.items(), *values))


def pack(options: Any, plan: Layout | None = None) -> Any:
    """Options, or a named tuple among their shared values, as a record for compiled code."""
    plan = plan or options_layout(options)
    record = plan.struct.from_buffer(aligned_zeros(plan.size))
    for name, field in plan.fields.items():
        value = getattr(options, name)
        if field.kind is Kind.ARRAY:
            getattr(record, name)[...] = value
        elif field.kind is Kind.RECORD:
            setattr(record, name, pack(value, field.detail))
        elif field.kind is Kind.CHOICE:
            setattr(record, name, field.detail.index(value))
        elif field.kind is not Kind.FUNCTION:
            setattr(record, name, math.nan if value is None else value)
    return record


def functions_in(plan: Layout) -> Iterator[Any]:
    for field in plan.fields.values():
        if field.kind is Kind.FUNCTION:
            yield field.detail
        elif field.kind is Kind.RECORD:
            yield from functions_in(field.detail)


@functools.cache
def _shared_names(cls: Any) -> list[str]:
    members = {name: member for base in cls.__mro__[::-1] for name, member in vars(base).items()}
    return [name for name, member in members.items() if isinstance(member, shared)]


def _shared_field(value: Any) -> Field:
    if callable(value):
        return Field(Kind.FUNCTION, ctypes.c_char * 0, getattr(value, "py_func", value), False)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        parts = tuple(zip(value._fields, map(_shared_field, value), strict=True))
        nested = _assemble(type(value).__name__, parts)
        return Field(Kind.RECORD, nested.struct, nested, False)
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"a shared value must be numbers, a function or a named tuple: {value!r}")
    if not array.shape:
        return Field(Kind.SCALAR, _SCALARS[type(array.item())], None, False)
    return _array_field(array.dtype, array.shape, False)


def _array_field(dtype: np.dtype[Any], shape: tuple[int, ...], writable: bool = True) -> Field:
    ctype = np.ctypeslib.as_ctypes_type(dtype) * math.prod(shape)
    return Field(Kind.ARRAY, ctype, (dtype, shape), writable)


@functools.cache
def dtype_of(cls: Any) -> np.dtype[Any]:
    """The NumPy dtype of a record, for arrays of many."""
    plan = layout(cls)

    def element(field: Field) -> Any:
        if field.kind is Kind.RECORD:
            return _dtype_of_layout(field.detail)
        return field.detail if field.kind is Kind.ARRAY else np.dtype(field.ctype)

    def _dtype_of_layout(plan: Layout) -> np.dtype[Any]:
        return np.dtype(
            {
                "names": list(plan.fields),
                "formats": [element(field) for field in plan.fields.values()],
                "offsets": [plan.offset(name) for name in plan.fields],
                "itemsize": plan.size,
            }
        )

    return _dtype_of_layout(plan)


def aligned_zeros(size: int) -> NDArray[np.uint8]:
    """Bytes that begin a cache line."""
    memory = np.zeros(size + LINE, np.uint8)
    start = -memory.ctypes.data % LINE
    return memory[start : start + size]


def point(span: Span[Any], array: NDArray[Any]) -> None:
    """Aim a span at a contiguous array, which the caller must keep alive."""
    span.address = array.ctypes.data
    span.length = len(array)


def items(cls: type[T], array: NDArray[Any]) -> Iterator[T]:
    """Each element of an array of records, as a record that shares its memory."""
    struct = layout(cls).struct
    return (struct.from_buffer(array, i * array.itemsize) for i in range(len(array)))


@functools.cache
def _hints(cls: Any) -> dict[str, Any]:
    origin = typing.get_origin(cls) or cls
    if isinstance(origin, RecordType):
        return typing.get_type_hints(origin, include_extras=True)
    return {name: field.annotation for name, field in cls.model_fields.items()}


def _is_record(hint: Any) -> bool:
    return isinstance(typing.get_origin(hint) or hint, RecordType)


@functools.cache
def _named_lengths(cls: Any) -> tuple[str, ...]:
    names: list[str] = []
    for hint in _hints(cls).values():
        if _is_record(hint):
            names += _named_lengths(hint)
        for note in getattr(hint, "__metadata__", ()):
            if isinstance(note, Shape):
                names += [length for length in note.lengths if isinstance(length, str)]
    return tuple(dict.fromkeys(names))


def _field(hint: Any, lengths: Lengths) -> Field | None:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        base, note = arguments[0], arguments[-1]
        if note == "ref":
            return Field(Kind.REF, ctypes.c_size_t, base)
        if isinstance(note, Shape):
            shape = tuple(dict(lengths)[n] if isinstance(n, str) else n for n in note.lengths)
            dtype = np.dtype(
                typing.get_args(typing.get_args(base)[-1] if _spelt(base) else base)[0]
            )
            return _array_field(dtype, shape)
        if note in (ctypes.c_int8, ctypes.c_int16, ctypes.c_int32):
            return Field(Kind.SCALAR, note)
        return _field(base, lengths)
    if origin is Literal:
        return Field(Kind.CHOICE, ctypes.c_int64, arguments)
    if origin in (typing.Union, types.UnionType):
        inner = _field(arguments[0], lengths)
        numeric = inner is not None and inner.ctype is ctypes.c_double
        return Field(Kind.OPTIONAL, ctypes.c_double) if numeric else None
    if _is_record(hint):
        nested = layout(hint, types.SimpleNamespace(**dict(lengths)))
        return Field(Kind.RECORD, nested.struct, nested)
    return Field(Kind.SCALAR, _SCALARS[hint]) if hint in _SCALARS else None


def _spelt(array_hint: Any) -> bool:
    """Whether `NDArray[x]` has been expanded to `ndarray[shape, dtype[x]]`."""
    return typing.get_origin(array_hint) is np.ndarray


def _array_property(name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> property:
    def view(record: Any) -> NDArray[Any]:
        return np.frombuffer(getattr(record, f"_{name}"), dtype).reshape(shape)

    return property(view)


@functools.cache
def _layout(cls: Any, lengths: Lengths) -> Layout:
    origin = typing.get_origin(cls) or cls
    fields: dict[str, Field] = {}
    for name, hint in _hints(cls).items():
        field = _field(hint, lengths)
        if field is None:
            if isinstance(origin, RecordType):
                raise TypeError(
                    f"{origin.__name__}.{name} must be a float, int, bool, Record, "
                    "or an array such as Annotated[Floats, Shape(8)]"
                )
            continue  # an option that only Python reads, such as a policy
        fields[name] = field
    item = _field(typing.get_args(cls)[0], ()) if issubclass(origin, Span) else None
    struct = _struct(origin.__name__, fields)
    return Layout(origin.__name__, fields, struct, item, issubclass(origin, Ring))


@functools.cache
def _assemble(name: str, fields: tuple[tuple[str, Field], ...]) -> Layout:
    """Options. Their large tables begin cache lines, where vector instructions are quickest."""
    return Layout(name, dict(fields), _struct(name, dict(fields), LINE), None, False)


def _struct(title: str, fields: dict[str, Field], table_alignment: int = 1) -> Any:
    members: dict[str, Any] = {"__slots__": (), "_fields_": []}
    end = 0
    for name, field in fields.items():
        size = ctypes.sizeof(field.ctype)
        if size >= TABLE_BYTES and (gap := -end % table_alignment):
            members["_fields_"].append((f"_before_{name}", ctypes.c_char * gap))
            end += gap
        end += -end % ctypes.alignment(field.ctype) + size
        if field.kind is Kind.ARRAY:
            members[name] = _array_property(name, *field.detail)
        members["_fields_"].append((f"_{name}" if name in members else name, field.ctype))
    return type(title, (ctypes.Structure,), members)

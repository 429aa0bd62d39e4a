"""Teach Numba about records and the primitives.

A record is passed as a bare pointer, so nothing is copied or reference-counted.
"""

import ctypes
import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, errors, types
from numba.core.imputils import lower_cast, lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, models, overload, register_model, typeof_impl

from dumbbell.native import primitives, records
from dumbbell.native.records import Field, Kind, Layout

WORD = ir.IntType(64)
ADDRESS = ir.IntType(8).as_pointer()
_serials: dict[Layout, int] = {}
_counter = itertools.count()
function_types: dict[Any, Any] = {}  # the compiler fills this in for the functions in options


def _unique_name(plan: Layout) -> str:
    return f"{plan.name}#{_serials.setdefault(plan, next(_counter))}"


class Pointer(types.Type):
    def __init__(self, plan: Layout) -> None:
        self.plan = plan
        super().__init__(_unique_name(plan))


class RecordClass(types.Dummy):
    def __init__(self, plan: Layout) -> None:
        self.plan = plan
        super().__init__(f"class {_unique_name(plan)}")


class OneOf(types.Type):
    def __init__(self, values: tuple[str, ...]) -> None:
        self.values = values
        super().__init__(f"one of {values}")


register_model(Pointer)(models.OpaqueModel)
register_model(RecordClass)(models.OpaqueModel)
register_model(OneOf)(lambda manager, kind: models.PrimitiveModel(manager, kind, WORD))
typeof_impl.register(records.RecordType)(lambda cls, _: RecordClass(records.layout(cls)))
lower_cast(types.NoneType, Pointer)(lambda *_: ADDRESS(None))


# Fields


@functools.cache
def _stored_type(field: Field) -> Any:
    if field.kind is Kind.REF:
        return Pointer(records.layout(field.detail))
    if field.kind is Kind.CHOICE:
        return OneOf(field.detail)
    return numba.from_dtype(np.dtype(field.ctype))


def _value_type(field: Field) -> Any:
    if field.kind is Kind.RECORD:
        return Pointer(field.detail)
    if field.kind is Kind.FUNCTION:
        return function_types[field.detail]
    if field.kind is Kind.ARRAY:
        dtype, shape = field.detail
        return types.Array(numba.from_dtype(dtype), len(shape), "C", readonly=not field.writable)
    if field.kind is Kind.OPTIONAL:
        return types.Optional(types.float64)
    stored = _stored_type(field)
    return types.int64 if isinstance(stored, types.Integer) else stored


def tag(builder: Any, access: Any, name: str) -> None:
    """Tell LLVM that differently named fields never overlap, so it may keep them in registers."""
    module = builder.module
    tags = vars(module).setdefault("field_tags", {})  # kept on the module, and so freed with it
    if name not in tags:
        node = module.add_metadata([name, module.add_metadata(["records"]), WORD(0)])
        tags[name] = module.add_metadata([node, node, WORD(0)])
    access.set_metadata("tbaa", tags[name])


def _load(context: Any, builder: Any, field: Field, place: Any, name: str) -> Any:
    if field.kind is Kind.RECORD:
        return place
    if field.kind is Kind.FUNCTION:
        return context.get_dummy_value()
    if field.kind is Kind.ARRAY:
        dtype, shape = field.detail
        array = context.make_array(_value_type(field))(context, builder)
        context.populate_array(
            array,
            data=builder.bitcast(place, array.data.type),
            shape=[WORD(n) for n in shape],
            strides=[
                WORD(dtype.itemsize * int(np.prod(shape[i + 1 :]))) for i in range(len(shape))
            ],
            itemsize=WORD(dtype.itemsize),
            meminfo=None,
        )
        return array._getvalue()
    stored = _stored_type(field)
    model = context.data_model_manager[stored]
    data = builder.load(builder.bitcast(place, model.get_data_type().as_pointer()))
    tag(builder, data, name)
    if stored == types.boolean:
        data.set_metadata("range", builder.module.add_metadata([data.type(0), data.type(2)]))
    value = model.from_data(builder, data)
    if field.kind is Kind.OPTIONAL:
        return builder.select(
            builder.fcmp_ordered("ord", value, value),
            context.make_optional_value(builder, stored, value),
            context.make_optional_none(builder, stored),
        )
    return context.cast(builder, value, stored, _value_type(field))


def _store(
    context: Any, builder: Any, field: Field, place: Any, name: str, value: Any, given: Any
) -> None:
    if not field.writable:
        raise errors.TypingError(f"{name} is read-only")
    if field.kind not in (Kind.SCALAR, Kind.REF):
        raise errors.TypingError(f"{name} cannot be replaced whole; assign to its parts")
    stored = _stored_type(field)
    value = context.cast(builder, value, given, stored)
    data = context.data_model_manager[stored].as_data(builder, value)
    tag(builder, builder.store(data, builder.bitcast(place, data.type.as_pointer())), name)


def _member(builder: Any, plan: Layout, record: Any, name: str) -> tuple[Field, Any, str]:
    place = builder.gep(record, [WORD(plan.offset(name))], inbounds=True)
    return plan.fields[name], place, f"{plan.name}.{name}"


@infer_getattr
class _Fields(AttributeTemplate):
    key = Pointer

    def generic_resolve(self, record: Pointer, name: str) -> Any:
        field = record.plan.fields.get(name)
        return field and _value_type(field)


@lower_getattr_generic(Pointer)
def _get_field(context: Any, builder: Any, kind: Pointer, record: Any, name: str) -> Any:
    return _load(context, builder, *_member(builder, kind.plan, record, name))


@lower_setattr_generic(Pointer)
def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    member = _member(builder, signature.args[0].plan, values[0], name)
    _store(context, builder, *member, values[1], signature.args[1])


# Operations


def _define(function: Any, result: Callable[..., Any]) -> Callable[[Any], None]:
    """Give `function` a meaning: `result` maps argument types to a type, or None to decline."""

    def register(emit: Any) -> None:
        @numba.extending.type_callable(function)
        def _(_context: Any) -> Any:
            return result

        @numba.extending.lower_builtin(function, *_MATCHES.get(function, [types.VarArg(types.Any)]))
        def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = emit(context, builder, signature.args, values)
            return context.get_dummy_value() if value is None else value

    return register


_MATCHES: dict[Any, list[Any]] = {
    operator.getitem: [Pointer, types.Integer],
    operator.setitem: [Pointer, types.Integer, types.Any],
    bool: [Pointer],
    operator.not_: [Pointer],
}


def _item(context: Any, builder: Any, kinds: Any, values: Any) -> tuple[Field, Any, str]:
    plan = kinds[0].plan
    index = context.cast(builder, values[1], kinds[1], types.int64)
    start, length = (_get_field(context, builder, kinds[0], values[0], n) for n in plan.fields)
    if plan.wraps:
        index = builder.and_(index, builder.sub(length, WORD(1)))
    if context.enable_boundscheck:
        with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", index, length)):
            context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
    offset = builder.mul(index, WORD(_item_bytes(plan)))
    place = builder.gep(builder.inttoptr(start, ADDRESS), [offset])
    return plan.item, place, f"item.{plan.item.ctype.__name__}"


def _item_bytes(plan: Layout) -> int:
    assert plan.item is not None
    return ctypes.sizeof(plan.item.ctype)


def _is_span(kind: Any) -> bool:
    return isinstance(kind, Pointer) and kind.plan.item is not None


def _flag_of_pointer(record: Any) -> Any:
    return types.boolean if isinstance(record, Pointer) else None


@_define(operator.getitem, lambda span, _: _value_type(span.plan.item) if _is_span(span) else None)
def _get_item(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    return _load(context, builder, *_item(context, builder, kinds, values))


@_define(operator.setitem, lambda span, _, item: types.none if _is_span(span) else None)
def _set_item(context: Any, builder: Any, kinds: Any, values: Any) -> None:
    _store(context, builder, *_item(context, builder, kinds, values), values[2], kinds[2])


@_define(bool, _flag_of_pointer)
def _is_set(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    return cgutils.is_not_null(builder, values[0])


@_define(operator.not_, _flag_of_pointer)
def _is_null(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    return cgutils.is_null(builder, values[0])


@_define(records.at, lambda cls, address: Pointer(cls.plan))
def _at(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    return builder.inttoptr(values[1], ADDRESS)


@_define(records.address_of, lambda record: types.int64)
def _address_of(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    return builder.ptrtoint(values[0], WORD)


@_define(primitives.size_of, lambda cls: types.int64)
def _size_of(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    return WORD(kinds[0].plan.size)


@_define(primitives.item_size, lambda span: types.int64)
def _item_size(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    return WORD(_item_bytes(kinds[0].plan))


@_define(primitives.copy, lambda target, source: types.none if target == source else None)
def _copy(context: Any, builder: Any, kinds: Any, values: Any) -> None:
    cgutils.raw_memcpy(builder, values[0], values[1], WORD(kinds[0].plan.size), 1)


@_define(primitives.clear, lambda record: types.none)
def _clear(context: Any, builder: Any, kinds: Any, values: Any) -> None:
    cgutils.memset(builder, values[0], WORD(kinds[0].plan.size), 0)


@_define(primitives.prefetch, lambda address: types.none)
def _prefetch(context: Any, builder: Any, kinds: Any, values: Any) -> None:
    small = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [ADDRESS, small, small, small])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.inttoptr(values[0], ADDRESS), small(1), small(3), small(1)])


@_define(primitives.fence, lambda: types.none)
def _fence(context: Any, builder: Any, kinds: Any, values: Any) -> None:
    builder.fence("seq_cst")


@_define(primitives.choose, lambda _, a, b: types.unliteral(a))
def _choose(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    result = types.unliteral(kinds[1])
    wanted = types.boolean, result, result
    chosen = builder.select(*map(functools.partial(context.cast, builder), values, kinds, wanted))
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
    return chosen


def _expect(usual: bool, context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    truth = context.is_true(builder, kinds[0], values[0])
    kind = ir.FunctionType(truth.type, [truth.type] * 2)
    expect = cgutils.get_or_insert_function(builder.module, kind, "llvm.expect.i1")
    return builder.call(expect, [truth, truth.type(usual)])


_define(primitives.likely, lambda condition: types.boolean)(functools.partial(_expect, True))
_define(primitives.unlikely, lambda condition: types.boolean)(functools.partial(_expect, False))


@_define(primitives.float_bits, lambda value: types.int64)
def _float_bits(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    return builder.bitcast(values[0], WORD)


@_define(primitives.bits_float, lambda bits: types.float64)
def _bits_float(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    return builder.bitcast(values[0], ir.DoubleType())


@intrinsic
def _invoke(_context: Any, hook: Pointer, *arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds = tuple(signature.args[1])
        callee = context.call_conv.get_function_type(types.int64, kinds)
        address = _get_field(context, builder, hook, values[0], "address")
        result = cgutils.alloca_once_value(builder, WORD(0))
        _, error, _ = _member(builder, hook.plan, values[0], "error")
        status = builder.call(
            builder.inttoptr(address, callee.as_pointer()),
            [
                result,
                builder.bitcast(error, callee.args[1]),
                *cgutils.unpack_tuple(builder, values[1]),
            ],
        )
        with cgutils.if_unlikely(builder, builder.icmp_signed(">", status, status.type(0))):
            context.call_conv.return_user_exc(builder, RuntimeError, ("a hook failed",))
        return builder.load(result)

    return types.int64(hook, types.StarArgTuple(list(map(types.unliteral, arguments)))), emit


@intrinsic(prefer_literal=True)
def _libc(_context: Any, name: Any, *arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = [
            builder.ptrtoint(value, WORD) if isinstance(kind, Pointer) else value
            for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True)
        ]
        kind = ir.FunctionType(WORD, [WORD] * len(words))
        callee = cgutils.get_or_insert_function(builder.module, kind, name.literal_value)
        return builder.call(callee, words)

    signature = types.int64(name, types.StarArgTuple(list(map(types.unliteral, arguments))))
    return (signature, emit) if isinstance(name, types.StringLiteral) else None


# These take any number of arguments. The compiler puts them in the place of the primitives.
INTRINSICS = {primitives.invoke: _invoke, primitives.libc: _libc}


def _compare_choices(function: Any, symbol: str) -> None:
    """`options.control == "random"` becomes a comparison of two integers."""

    @intrinsic(prefer_literal=True)
    def compare(_context: Any, choice: OneOf, text: Any) -> Any:
        index = WORD(choice.values.index(text.literal_value))
        return types.boolean(choice, text), lambda c, b, s, v: b.icmp_signed(symbol, v[0], index)

    @overload(function, prefer_literal=True)
    def _(choice, text):  # type: ignore[no-untyped-def]
        if isinstance(choice, OneOf):
            if getattr(text, "literal_value", None) not in choice.values:
                raise errors.TypingError(f"this option is {choice}")
            return lambda choice, text: compare(choice, text)
        return None


_compare_choices(operator.eq, "==")
_compare_choices(operator.ne, "!=")

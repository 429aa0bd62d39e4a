"""Numba's translation of one typed function into LLVM's text, with shortcuts for `frontend`."""

import itertools
import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.lowering import Lower

from dumbbell.native import lowering

_NUMBERS = types.Number, types.Boolean


class LeanLower(Lower):
    """`self.library` is the `frontend.Program` that the function belongs to."""

    def lower_normal_function(self, descriptor: Any) -> None:
        """Leave stack slots unset. Numba zeroes them for reference counts, and we have none."""
        super().lower_normal_function(descriptor)
        steps = self.function.entry_basic_block.instructions
        steps[1:] = [
            step
            for before, step in itertools.pairwise(steps)
            if not (before.opname == "alloca" and step.opname == "store")
        ]

    def lower_block(self, block: Any) -> None:
        """As Numba's, without the error message that it prepares for every instruction."""
        self._cur_ir_block = block
        for step in block.body:
            self.loc = step.loc
            self.lower_inst(step)

    def lower_binop(self, result: Any, expression: Any, operation: Any) -> Any:
        """Numba first seeks a version for constants, but among numbers only `**` has one."""
        names = expression.lhs.name, expression.rhs.name
        is_plain = all(isinstance(self.typeof(name), _NUMBERS) for name in names)
        if operation in (operator.pow, operator.ipow) or not is_plain:
            return super().lower_binop(result, expression, operation)
        signature = self.fndesc.calltypes[expression]
        values = list(map(self._cast_var, (expression.lhs, expression.rhs), signature.args))
        value = self.context.get_function(operation, signature)(self.builder, values)
        return self.context.cast(self.builder, value, signature.return_type, result)

    def lower_getitem(self, result: Any, expression: Any, array: Any, *rest: Any) -> Any:
        """Say that no store changes a read-only array, so that loops over it need no checks."""
        value = super().lower_getitem(result, expression, array, *rest)
        kind = self.typeof(array.name)
        if isinstance(kind, types.Array) and isinstance(value, ir.LoadInstr):
            lowering.tag(self.builder, value, "array item" if kind.mutable else "read-only item")
        return value

    def lower_setitem(self, target: Any, *rest: Any) -> None:
        """Say that an array's item is no record's field, so that fields stay in registers."""
        super().lower_setitem(target, *rest)
        for last in self.builder.block.instructions[-1:]:  # filling a slice ends in an empty block
            if isinstance(self.typeof(target.name), types.Array) and last.opname == "store":
                lowering.tag(self.builder, last, "array item")

    def _lower_call_normal(self, callee: Any, expression: Any, signature: Any) -> Any:
        """Call another of the program's functions. It stores any exception where ours would go."""
        descriptor = self.library.descriptors.get((callee, signature.args))
        if descriptor is None or isinstance(descriptor.restype, types.Optional):
            return super()._lower_call_normal(callee, expression, signature)
        builder, context = self.builder, self.context
        given = self.fold_call_args(
            callee, signature, expression.args, expression.vararg, expression.kws
        )
        arguments = context.get_arg_packer(descriptor.argtypes).as_arguments(builder, given)
        function = self.module.get_global(descriptor.mangled_name)
        result = cgutils.alloca_once(builder, function.args[0].type.pointee)
        status = builder.call(function, [result, builder.function.args[1], *arguments])
        with cgutils.if_unlikely(builder, builder.icmp_signed(">", status, ir.IntType(32)(0))):
            builder.ret(status)
        if descriptor.restype == types.none:
            return context.get_dummy_value()
        return context.get_returned_value(builder, descriptor.restype, builder.load(result))

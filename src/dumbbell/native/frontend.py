"""Turn this package's own functions into LLVM's text, through only the Numba passes that they need.

`numba.jit` makes each function callable alone: it links in all that the function calls, and then
generates machine code for the lot. That is most of its time, and wasted on code that is about to
be optimised as one module. Our functions also allocate nothing and hold no generators, inner
functions or `with` blocks, so the passes for those are left out.
"""

import inspect
import operator
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from llvmlite import ir as llvm_ir
from numba.core import (
    analysis,
    bytecode,
    compiler,
    funcdesc,
    interpreter,
    ir,
    ir_utils,
    rewrites,
    ssa,
    targetconfig,
    typed_passes,
    types,
    typing,
)
from numba.core.registry import cpu_target
from numba.cpython.builtins import do_minmax
from numba.extending import intrinsic, models, register_model

from dumbbell.native import lowering
from dumbbell.native.codegen import LeanLower
from dumbbell.native.entry import Flag
from dumbbell.native.records import layout


class Program:
    """Gathers the code of functions as they are called. Numba takes it for a code library."""

    def __init__(self, fixed: Mapping[Flag, bool]) -> None:
        self.module = llvm_ir.Module()
        self.libraries: dict[Any, None] = {}  # Numba's own helpers, in the order of first use
        self.descriptors: dict[tuple[Any, Any], Any] = {}  # by `Callee` and argument types
        self.declared: dict[Any, tuple[Any, ...]] = {}  # the argument types of linked functions
        self.fixed = fixed
        self.flags = compiler.Flags()
        self.flags.error_model = "numpy"
        self.flags.no_cpython_wrapper = self.flags.no_cfunc_wrapper = True
        self.target = compiler._make_subtarget(cpu_target.target_context, self.flags)
        self.target.enable_nrt = False
        self.typing = _RemembersCalls()

    def make_callable(self, function: Any) -> Any:
        function._numba_type_ = Callee(self, function)
        return function

    def declare(self, function: Any, symbol: str, arguments: tuple[Any, ...], result: Any) -> None:
        """Call this function by a symbol that another object file defines."""
        kind = self.target.call_conv.get_function_type(result, arguments)
        llvm_ir.Function(self.module, kind, symbol).attributes.add("cold")
        self.declared[function] = arguments
        self.descriptors[function._numba_type_, arguments] = SimpleNamespace(
            mangled_name=symbol, argtypes=arguments, restype=result
        )

    def add_entry(self, function: Any, arguments: tuple[Any, ...], result: Any) -> Any:
        """A function that is kept out of line serves as its own entry. Any other gets a copy."""
        add = self.descriptor if hasattr(function, "is_rare") else self._compile
        return add(function, arguments, result)

    def descriptor(self, function: Any, arguments: tuple[Any, ...], result: Any = None) -> Any:
        """Numba's descriptor of a function for these types, which is compiled at its first use."""
        key = function._numba_type_, arguments
        if key not in self.descriptors:
            self.descriptors[key] = self._compile(function, arguments, result)
            self.target.insert_user_function(key[0], self.descriptors[key])
        return self.descriptors[key]

    def _compile(self, function: Any, arguments: tuple[Any, ...], result: Any) -> Any:
        with targetconfig.ConfigStack().enter(self.flags.copy()):
            identity = bytecode.FunctionIdentity.from_function(function)
            code = interpreter.Interpreter(identity).interpret(bytecode.ByteCode(identity))
            reads = list(self._fix_flags(code))
            self._simplify(code, arguments)
            typemap, result, calls, _ = typed_passes.type_inference_stage(
                self.typing, self.target, code, arguments, result
            )
            for variable, (record, name) in reads:
                if variable in typemap and typemap[variable] != lowering.Pointer(layout(record)):
                    raise TypeError(f"{function.__name__} reads another record's {name!r}")
            code = typed_passes.PreLowerStripPhis()._strip_phi_nodes(code)
            descriptor = funcdesc.PythonFunctionDescriptor.from_specialized_function(
                code, typemap, result, calls, self.target.mangler, False, False, abi_tags=()
            )
            with self.target.push_code_library(self):
                LeanLower(self.target, self, descriptor, code).lower_normal_function(descriptor)
        if hasattr(function, "is_rare"):
            for attribute in ("cold", "noinline"):
                self.module.get_global(descriptor.mangled_name).attributes.add(attribute)
        return descriptor

    def create_ir_module(self, _name: str) -> Any:
        return self.module

    def add_linking_library(self, library: Any) -> None:
        self.libraries[library] = None

    def _fix_flags(self, code: Any) -> Iterator[tuple[str, Flag]]:
        """Replace reads of fixed flags by their values. Types are not known yet, so go by name."""
        by_name = {flag[1]: flag for flag in self.fixed}
        for block in code.blocks.values():
            for step in block.find_insts(ir.Assign):
                read = step.value
                if isinstance(read, ir.Expr) and read.op == "getattr" and read.attr in by_name:
                    step.value = ir.Const(self.fixed[by_name[read.attr]], read.loc, False)
                    yield read.value.name, by_name[read.attr]

    def _simplify(self, code: Any, arguments: tuple[Any, ...]) -> None:
        """Drop the branches that constants rule out, so that what they call is never compiled."""
        code._definitions = ir_utils.build_definitions(code.blocks)
        analysis.dead_branch_prune(code, arguments)
        state = compiler.StateDict(
            func_ir=code, typingctx=self.typing, typemap=None, calltypes=None
        )
        rewrites.rewrite_registry.apply("before-inference", state)
        ssa.reconstruct_ssa(code)
        code._definitions = ir_utils.build_definitions(code.blocks)


class Callee(types.Callable, types.Opaque):
    """The type of one of a program's functions. A call compiles it for its arguments' types."""

    def __init__(self, program: Program, function: Any) -> None:
        self.program, self.function = program, function
        self.signatures: dict[tuple[Any, ...], Any] = {}
        super().__init__(function.__qualname__)

    @property
    def key(self) -> Any:
        return self.function

    def get_call_type(self, _context: Any, positional: Any, keywords: Any) -> Any:
        declared = inspect.signature(self.function)
        arguments = typing.fold_arguments(
            declared,
            positional,
            keywords,
            lambda _index, _parameter, given: types.unliteral(given),
            lambda _index, _parameter, default: types.Omitted(default),
            lambda _index, _parameter, rest: types.StarArgTuple(rest),
        )
        arguments = self.program.declared.get(self.function, arguments)
        if arguments not in self.signatures:
            descriptor = self.program.descriptor(self.function, arguments)
            signature = typing.signature(descriptor.restype, *arguments)
            self.signatures[arguments] = signature.replace(pysig=declared)
        return self.signatures[arguments]

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return list(self.signatures.values()), True

    def get_impl_key(self, _signature: Any) -> "Callee":
        return self


register_model(Callee)(models.OpaqueModel)


class _RemembersCalls:
    """Numba's typing context, which would try every overload of `+` or `bool` at every use."""

    def __init__(self) -> None:
        self._signatures: dict[Any, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.typing_context, name)

    def resolve_function_type(self, function: Any, positional: Any, keywords: Any) -> Any:
        key = function, tuple(positional), tuple(dict(keywords).items())
        if key not in self._signatures:
            resolve = cpu_target.typing_context.resolve_function_type
            self._signatures[key] = resolve(function, positional, keywords)
        return self._signatures[key]


def _extreme(is_better: Any) -> Any:
    """`min` or `max` of numbers, for which Numba would compile a function for each set of types."""

    def choose(context: Any, *numbers: Any) -> Any:
        kinds = [types.unliteral(number) for number in numbers]

        def emit(target: Any, builder: Any, _signature: Any, values: Any) -> Any:
            given = [builder.extract_value(values[0], i) for i in range(len(kinds))]
            return do_minmax(target, builder, kinds, given, is_better)

        return context.unify_types(*kinds)(types.StarArgTuple(kinds)), emit

    return intrinsic(choose)


@intrinsic
def _whole(_context: Any, number: Any) -> Any:
    """`int`, for which Numba would likewise compile a function for each type."""

    def emit(target: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return target.cast(builder, values[0], number, types.int64)

    return types.int64(number), emit


BUILTINS = {"int": _whole, "min": _extreme(operator.lt), "max": _extreme(operator.gt)}

"""Compile plain functions, with all that they call, into one object file."""

import contextlib
import functools
import re
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import config
from numba.core.codegen import JITCPUCodegen
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from dumbbell.native import frontend, lowering, sources
from dumbbell.native.entry import Entry, Flag, ObjectFile, target_machine
from dumbbell.native.records import Layout, functions_in

_SCALARS = {float: numba.float64, int: numba.int64, None: numba.void}
# Numba tells LLVM that signed integers never overflow. Ours wrap, as the random generator needs.
_NO_WRAP = re.compile(r"(= (?:add|sub|mul|shl)(?: nuw)?) nsw")


def compile_entries(
    entries: Mapping[str, Entry],
    *,
    checked: bool,
    fixed: Mapping[Flag, bool] | None = None,
    linked: Mapping[str, Entry] | None = None,
) -> ObjectFile:
    """Each entry becomes a symbol of its name, with Numba's own calling convention.

    `linked` are the entries of another object file. They are called, and not compiled again.
    """
    if checked:  # it may call its author's own Numba functions, which keep what is compiled here
        module, portable = _lower(entries, _flags(checked))
    else:
        with _unoptimised():
            module, portable = _lower_ours(entries, fixed or {}, linked or {}), True
    _optimise(module)
    outside = [s.name for s in (*module.functions, *module.global_variables) if s.is_declaration]
    if any(name.startswith("PySys_") for name in outside):  # Numba's print writes through these
        raise TypeError("compiled code cannot print; debug mode (--debug) can")
    needs_numba = any(name.startswith(("numba", "_numba", "NRT", "Py", "_Py")) for name in outside)
    return ObjectFile(target_machine().emit_object(module), needs_numba, portable)


def plain_ir(entries: Mapping[str, Entry], *, checked: bool, with_lines: bool = False) -> str:
    """The entries as LLVM's text, not yet optimised for any processor, for another back end."""
    # Numba keeps its own helpers, such as `sum`, as it first compiled them: perhaps for vectors.
    # It tells most of them apart by these flags, and the rest are set aside here.
    flags = _flags(checked) | {"forceinline": True, "debug": with_lines}
    context = cpu_target.target_context
    with _unoptimised():
        usual, context.cached_internal_func = context.cached_internal_func, {}
        try:
            return str(_lower(entries, flags)[0])
        finally:
            context.cached_internal_func = usual


def _flags(checked: bool) -> dict[str, Any]:
    flags = {"error_model": "numpy", "_nrt": checked, "boundscheck": checked}
    return flags | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def _lower(entries: Mapping[str, Entry], flags: dict[str, Any]) -> tuple[Any, bool]:
    """One module that exports only the entries, and whether it holds no address of this process."""
    twins = _Twins(register_jitable(**flags), unwraps_numba=flags.get("forceinline", False))
    parts = []
    portable = True
    for name, entry in entries.items():
        twins.add_shared(entry)
        signature = _SCALARS[entry.result](*map(_numba_type, entry.arguments))
        function = numba.jit(signature, **flags)(twins.copy(entry.function))
        (compiled,) = function.overloads.values()
        portable &= not compiled.library.has_dynamic_globals
        parts.append(_parse(compiled.library.get_llvm_str()))
        parts[-1].get_function(compiled.fndesc.mangled_name).name = f"entry.{name}"
    return _link(*parts), portable


def _lower_ours(
    entries: Mapping[str, Entry], fixed: Mapping[Flag, bool], linked: Mapping[str, Entry]
) -> Any:
    """As `_lower`, in a fraction of its time, for code that keeps to what `frontend` takes."""
    program = frontend.Program(fixed)
    twins = _Twins(program.make_callable, frontend.BUILTINS)
    for name, entry in linked.items():
        arguments = tuple(map(_numba_type, entry.arguments))
        program.declare(
            twins.copy(entry.function), f"entry.{name}", arguments, _numba_type(entry.result)
        )
    names = {}
    for name, entry in entries.items():
        twins.add_shared(entry)
        arguments = tuple(map(_numba_type, entry.arguments))
        function = twins.copy(entry.function)
        names[name] = program.add_entry(function, arguments, _numba_type(entry.result)).mangled_name
    module = _parse(str(program.module))
    machine = target_machine()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for name, mangled in names.items():
        module.get_function(mangled).name = f"entry.{name}"
    helpers = (_parse(str(library._get_module_for_linking())) for library in program.libraries)
    return _link(module, *helpers)


def _parse(text: str) -> Any:
    return llvm.parse_assembly(_NO_WRAP.sub(r"\1", text))


def _link(module: Any, *others: Any) -> Any:
    for other in others:
        module.link_in(other)
    for symbol in [*module.functions, *module.global_variables]:
        if not symbol.is_declaration:
            symbol.linkage = "external" if symbol.name.startswith("entry.") else "internal"
    return module


def load_runtime() -> None:
    """Make Numba's helpers, such as its allocator, available to object files."""
    cpu_target.target_context.refresh()
    rtsys.initialize(cpu_target.target_context)


@contextlib.contextmanager
def _unoptimised() -> Iterator[None]:
    """Numba would optimise each function again inside each of its callers. Once is enough.

    A code generator keeps the level at which it was made, and Numba's serves the whole process.
    So Numba's is made first, at the user's level, and ours stands in for it meanwhile.
    """
    with global_compiler_lock:
        load_runtime()
        context = cpu_target.target_context
        usual = config.OPT, context.codegen()
        try:
            config.OPT = type(config.OPT)(0)
            context._internal_codegen = _own_generator()
            yield
        finally:
            config.OPT, context._internal_codegen = usual


@functools.cache
def _own_generator() -> Any:
    return JITCPUCodegen("dumbbell")


def _numba_type(argument: Any) -> Any:
    return lowering.Pointer(argument) if isinstance(argument, Layout) else _SCALARS[argument]


@dataclass
class _Twins:
    """Copies of functions and modules whose callees Numba can compile.

    The originals stay plain Python, and nothing compiled earlier can go stale inside a twin.
    """

    make_callable: Callable[[Any], Any]
    builtins: Mapping[str, Any] = field(default_factory=dict)  # that stand in for Python's
    unwraps_numba: bool = False  # what its author gave to numba.njit may be optimised already
    copies: dict[Any, Any] = field(default_factory=dict)

    def add_shared(self, entry: Entry) -> None:
        """Give a type to each function that the entry reads from its options."""
        for plan in (a for a in entry.arguments if isinstance(a, Layout)):
            for shared in functions_in(plan):
                twin = self.copy(shared)
                cpu_target.typing_context.refresh()
                lowering.function_types[shared] = cpu_target.typing_context.resolve_value_type(twin)

    def copy(self, value: Any, names: Sequence[str] = ()) -> Any:
        """`names` are those to copy from a module."""
        copies = self.copies
        if self.unwraps_numba:
            value = getattr(value, "py_func", value)
        if not sources.is_source(value):
            is_function = isinstance(value, types.FunctionType)
            return lowering.INTRINSICS.get(value, value) if is_function else value
        if isinstance(value, types.ModuleType):
            key = (value, *names)
            if key not in copies:
                copies[key] = types.ModuleType(value.__name__)
                vars(copies[key]).update(self._copy_names(vars(value), names))
            return copies[key]
        if value not in copies:
            names = sources.names_in(value.__code__)
            space = {"__builtins__": value.__builtins__, "__name__": value.__module__}
            cells = tuple(
                types.CellType(self.copy(cell.cell_contents, names))
                for cell in value.__closure__ or ()
            )
            twin = types.FunctionType(value.__code__, space, None, value.__defaults__, cells)
            vars(twin).update(vars(value))
            copies[value] = self.make_callable(twin)
            space.update(self.builtins, **self._copy_names(value.__globals__, names))
        return copies[value]

    def _copy_names(self, space: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
        return {name: self.copy(space[name], names) for name in names if name in space}


def _optimise(module: Any) -> None:
    for function in module.functions:
        # A call costs more than LLVM thinks, for Numba returns every result through memory.
        if not function.is_declaration and b"noinline" not in b" ".join(function.attributes):
            function.add_function_attribute("alwaysinline")
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = tuning.slp_vectorization = True
    builder = llvm.create_pass_builder(target_machine(), tuning)
    builder.getModulePassManager().run(module, builder)

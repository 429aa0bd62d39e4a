"""What the compiler takes and gives."""

from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from dumbbell.native.records import RecordType, layout

Flag = tuple[type, str]  # a record class and one of its `bool` fields


class Entry(NamedTuple):
    """A function to call from outside. An argument or result is a `Layout`, `float` or `int`."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    result: Any = None


def entry_for(function: Callable[..., Any]) -> Entry:
    """The entry that a function's annotations describe."""
    *arguments, result = (
        layout(hint) if isinstance(hint, RecordType) else hint
        for hint in function.__annotations__.values()
    )
    return Entry(function, tuple(arguments), result)


class ObjectFile(NamedTuple):
    code: bytes
    needs_numba: bool  # it calls Numba's runtime
    portable: bool = True  # it holds no address from this process


def processor() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    reloc = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(cpu, features, 3, reloc, "jitdefault", jit=True)

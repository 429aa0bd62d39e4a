"""Run a user's file, so that an edit always takes effect and its code can travel to workers."""

import contextlib
import functools
import importlib.util
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dumbbell.errors import AlgorithmError, InputError
from dumbbell.files import user_path
from dumbbell.interface import Algorithm
from dumbbell.runtime import diagnosis
from dumbbell.runtime.plugins.algorithms import check


def load_file(file: str | Path) -> dict[str, Any]:
    """A file's globals. It may import the modules that lie beside it.

    Neither it nor they stay in `sys.modules`. So the next load runs them again, and cloudpickle
    sends what they define by value.
    """
    path = user_path(file).resolve()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the plug-in {file}: {error.strerror}") from None
    module = types.ModuleType(f"plugin_{path.stem}")  # a `queue.py` must not shadow Python's
    module.__file__ = str(path)
    with _briefly_importable(module, path.parent), _reporting_errors_of(file):
        exec(_bytecode(source, path), vars(module))
        # Annotations written as strings can be looked up only while their modules are known.
        for value in vars(module).values():
            if isinstance(value, Algorithm):
                check(value)
    return vars(module)


@functools.lru_cache(maxsize=64)
def _bytecode(source: bytes, path: Path) -> types.CodeType:
    return compile(source, path, "exec", dont_inherit=True)


def load_module(name: str) -> dict[str, Any]:
    """The globals of an installed module."""
    package = name.partition(".")[0]
    if package not in sys.modules and not importlib.util.find_spec(package):
        raise InputError(
            f"no module named {package!r} is installed; write a file as FILE.py:NAME, "
            "and an option as NAME:OPTION=VALUE"
        )
    with _reporting_errors_of(name):
        return vars(importlib.import_module(name))


@contextlib.contextmanager
def _reporting_errors_of(plugin: str | Path) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = diagnosis.raised_at(error)
        raise AlgorithmError(f"cannot load the plug-in {plugin}: {cause}") from error


@contextlib.contextmanager
def _briefly_importable(module: types.ModuleType, folder: Path) -> Iterator[None]:
    before, wrote_none = set(sys.modules), sys.dont_write_bytecode
    sys.modules[module.__name__] = module
    sys.path.append(str(folder))
    sys.dont_write_bytecode = True  # cached bytecode misses an edit made within the same second
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = wrote_none
        added = [name for name in set(sys.modules) - before if _is_beside(name, folder)]
        sys.path.remove(str(folder))
        for name in [module.__name__, *added]:
            sys.modules.pop(name, None)


def _is_beside(name: str, folder: Path) -> bool:
    """Whether a module was found in this folder, and not in an environment that lies within it."""
    top = name.partition(".")[0]
    spec = getattr(sys.modules.get(top), "__spec__", None)
    if not spec or top == "dumbbell" or folder.name in ("site-packages", "dist-packages"):
        return False
    places = spec.submodule_search_locations or [spec.origin or ""]
    return any(Path(place).resolve() in (folder / top, folder / f"{top}.py") for place in places)

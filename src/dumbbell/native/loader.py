"""Load machine code for plain functions, from the disk cache or by compiling them.

Numba's own cache misses edits to a callee in another file, and needs Numba imported, which takes
longer than most runs. This cache's key covers every function and constant that the code uses.

Anyone who can write to the cache can make its user run any code, so it is used only if private.
"""

import contextlib
import ctypes
import functools
import gc
import hashlib
import logging
import os
import pickle
import stat
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm
import platformdirs

from dumbbell.native import background, sources
from dumbbell.native.entry import Entry, Flag, ObjectFile, processor, target_machine

log = logging.getLogger(__name__)
_loaded: dict[str, "Library"] = {}
_compiling: dict[str, subprocess.Popen[bytes]] = {}  # by `compile_elsewhere`
_lock = threading.RLock()
_DIGEST_BYTES = 32
_OTHERS_WRITE = stat.S_IWGRP | stat.S_IWOTH


class Library:
    """Compiled functions, loaded into this process and found by name."""

    def __init__(
        self, entries: Mapping[str, Entry], built: ObjectFile, linked: "Library | None" = None
    ) -> None:
        if built.needs_numba:
            from dumbbell.native import compiler

            compiler.load_runtime()
        self._entries = entries
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
        self._code = built.code
        for library in filter(None, (self, linked)):
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(library._code))
        self._engine.finalize_object()
        self.addresses = {n: int(self._engine.get_function_address(f"entry.{n}")) for n in entries}

    def function(self, name: str) -> Callable[..., int]:
        """The entry as a function of addresses and numbers, for use by one thread at a time."""
        native = prototype(self._entries[name])(self.addresses[name])
        words = (ctypes.c_int64 * 2)()
        result = ctypes.addressof(words)
        error = result + 8

        def call(*arguments: Any) -> int:
            if native(result, error, *arguments) > 0:
                raise exception_at(words[1])
            return int(words[0])

        return call


class Linked(NamedTuple):
    """Another library, whose entries are called and not compiled again."""

    entries: Mapping[str, Entry]
    load: Callable[[], Library]


def prototype(entry: Entry) -> Any:
    """Numba passes pointers for the result and an exception first. A status above 0 is failure."""
    arguments = [ctypes.c_double if kind is float else ctypes.c_void_p for kind in entry.arguments]
    return ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, *arguments)


def exception_at(address: int) -> Exception:
    """The exception that compiled code raised, which Numba stored in the code as a pickle."""
    data = ctypes.c_void_p.from_address(address).value
    size = ctypes.c_int32.from_address(address + 8).value
    assert data is not None
    kind, arguments, _ = pickle.loads(ctypes.string_at(data, size))
    error: Exception = kind(*(a for a in arguments or () if isinstance(a, str | int | float)))
    return error


def load(
    title: str,
    entries: Mapping[str, Entry],
    *,
    checked: bool = False,
    fixed: Mapping[Flag, bool] | None = None,
    linked: Linked | None = None,
) -> Library:
    """Machine code for the entries.

    `checked` code has bounds checks and may allocate arrays. NUMBA_BOUNDSCHECK=1 adds the checks
    to all code. `fixed` gives flags that will have one value in every record, so that the code for
    the other value is left out.
    """
    outside = linked.entries if linked else {}
    key = _key_to_load(entries, checked, *(fixed or {}).items(), *outside.items())

    def build() -> tuple[bytes, bool]:
        with _no_garbage_collection():
            from dumbbell.native import compiler

            built = compiler.compile_entries(entries, checked=checked, fixed=fixed, linked=outside)
        return bytes([built.needs_numba]) + built.code, built.portable

    with _lock:
        if key not in _loaded:
            if key in _compiling:
                _compiling[key].wait()
            body = cached(title, key, build)
            built = ObjectFile(body[1:], bool(body[0]))
            _loaded[key] = Library(entries, built, linked.load() if linked else None)
        return _loaded[key]


def compile_elsewhere(loads: Callable[[], Library], entries: Mapping[str, Entry]) -> bool:
    """Let another process call `loads`, which must `load` these entries, into the disk cache.

    Returns False if there is no need, or nothing to gain. Should that process fail, `load`
    compiles the entries itself.
    """
    key = _key_to_load(entries, False)
    with _lock:
        if key not in _compiling:
            is_needed = _read(_path_of(key)) is None
            if is_needed and background.cores() > 1 and _prepare(cache_folder()):
                with contextlib.suppress(OSError):  # as at a limit on the number of processes
                    _compiling[key] = background.start(loads)
        return key in _compiling


def _key_to_load(entries: Mapping[str, Entry], *more: Any) -> str:
    return sources.current_fingerprint(_roots(entries, *more))


def _path_of(key: str) -> Path:
    return cache_folder() / f"{key[:40]}.o"


@contextlib.contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Numba makes millions of objects, and searching them for cycles takes a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # count them as old, so that no search is due at once
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


def key_of(entries: Mapping[str, Entry], *more: Any) -> str:
    """A digest of all that the entries' code depends on, and of `more`."""
    return sources.fingerprint(_roots(entries, *more))


def _roots(entries: Mapping[str, Entry], *more: Any) -> tuple[Any, ...]:
    named = [(name, *entry) for name, entry in entries.items()]
    return _toolchain(), *more, os.environ.get("NUMBA_BOUNDSCHECK"), *named


def cached(title: str | None, key: str, build: Callable[[], tuple[bytes, bool]]) -> bytes:
    """What `build` gave for this key before, or gives now. It also says whether to keep that."""
    path = _path_of(key)
    if (body := _read(path)) is not None:
        return body
    is_cacheable = _prepare(path.parent)
    if title and is_cacheable:
        log.info("Compiling %s; later runs will reuse it.", title)
    elif title:
        text = "Compiling %s; to keep it, set DUMBBELL_CACHE to a folder that only you can write."
        log.info(text, title)
    body, may_keep = build()
    if is_cacheable and may_keep:
        try:
            _write(path, _digest(path, body) + body)
        except OSError as error:
            log.info("Cannot keep compiled code in %s: %s.", path.parent, error.strerror)
    return body


def cache_folder() -> Path:
    return Path(os.environ.get("DUMBBELL_CACHE") or platformdirs.user_cache_dir("dumbbell"))


@functools.cache
def _toolchain() -> tuple[Any, ...]:
    numba = find_spec("numba")
    assert numba is not None and numba.origin is not None
    files = [
        *sorted(Path(__file__).parent.glob("*.py")),
        Path(numba.origin).with_name("_version.py"),
    ]
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    return digest, llvmlite.__version__, sys.version_info[:2], sys.platform, processor()


def _user() -> tuple[int, int]:
    """This process's user, and the permission bits that would let others write."""
    if hasattr(os, "geteuid"):
        return os.geteuid(), _OTHERS_WRITE
    # Windows has no geteuid and marks every file as writable by all, so look at a private file.
    with tempfile.TemporaryFile() as file:
        private = os.fstat(file.fileno())
    return private.st_uid, _OTHERS_WRITE & ~private.st_mode


def _is_private(status: os.stat_result) -> bool:
    user, others_write = _user()
    return status.st_uid == user and not status.st_mode & others_write


def _digest(path: Path, body: bytes) -> bytes:
    """The digest covers the file's name, so that a renamed file cannot stand in for other code."""
    return hashlib.sha256(path.name.encode() + body).digest()


def _read(path: Path) -> bytes | None:
    try:
        if not (_is_private(path.parent.stat()) and _is_private(path.lstat())):
            return None
        with path.open("rb") as file:
            if not _is_private(os.fstat(file.fileno())):  # it was swapped after the check above
                return None
            digest, body = file.read(_DIGEST_BYTES), file.read()
    except OSError:
        return None
    return body if _digest(path, body) == digest else None


def _prepare(folder: Path) -> bool:
    """Make the cache folder if need be. Returns whether code may be kept there."""
    try:
        user = _user()[0]
        nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
        if nearest.stat().st_uid not in (user, 0):
            return False  # under `sudo -E`, root must not create the cache in a user's home
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not os.environ.get("DUMBBELL_CACHE") and folder.stat().st_uid == user:
            folder.chmod(0o700)  # a folder that the user has named keeps its permissions
        return _is_private(folder.stat())
    except OSError:
        return False


def _write(path: Path, data: bytes) -> None:
    """Write atomically. The file is private from the start, whatever the umask is."""
    descriptor, draft = tempfile.mkstemp(".part", ".", path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)

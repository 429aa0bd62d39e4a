"""Users' paths, a record of the files that a command reads, and atomic writes."""

import contextlib
import os
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

Content: TypeAlias = bytes | Callable[[Path], object]
"""A file's bytes, or a function that writes the file at the path that it is given."""

_DRAFT_NAME = re.compile(r"(unfinished-|\.)[0-9a-f]{32}\.part")  # release 0.1 hid its drafts

inputs_read: set[Path] = set()
"""The data files that this process has read: scenarios, traces and policies."""


def user_path(given: str | Path) -> Path:
    """With "~" expanded. As in a shell, a name like "~draft.toml" that is nobody's home stays."""
    return Path(os.path.expanduser(given))


def note_input(path: str | Path) -> None:
    """Record that a file was read, so that no output will overwrite it."""
    inputs_read.add(Path(path).absolute())


def names_in(settings: object) -> Iterator[str]:
    """Every string in plain data, such as a scenario's. Any of them may name an input file."""
    if isinstance(settings, str):
        yield settings
    elif isinstance(settings, Mapping | list | tuple):
        for part in settings.values() if isinstance(settings, Mapping) else settings:
            yield from names_in(part)


@contextlib.contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """A temporary path for a file being written, which is removed unless the caller renames it.

    A killed process leaves its draft behind, so drafts are not hidden. Each writer holds a shared
    lock on the folder; when nobody does, `remove_abandoned_drafts` knows that they are abandoned.
    """
    path = folder / f"unfinished-{uuid.uuid4().hex}.part"
    with _lock(folder, exclusive=False):
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)


def remove_abandoned_drafts(folder: Path) -> None:
    """Delete the drafts of killed processes, unless any process is writing to this folder."""
    with _lock(folder, exclusive=True) as is_idle:
        for file in folder.glob("*.part") if is_idle else ():
            if _DRAFT_NAME.fullmatch(file.name):
                with contextlib.suppress(OSError):  # in a shared folder it may be another user's
                    file.unlink()


@contextlib.contextmanager
def _lock(folder: Path, *, exclusive: bool) -> Iterator[bool]:
    """Yields whether the lock was taken. Windows and some network file systems have no locks."""
    with contextlib.ExitStack() as stack:
        is_held = False
        with contextlib.suppress(ImportError, OSError):
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)
            is_held = True
        yield is_held


def write_atomically(path: Path, data: bytes) -> None:
    write_together({path: data})


def write_together(files: Mapping[Path, Content]) -> None:
    """Each file appears whole. If there is no room for all of them, none changes."""
    with contextlib.ExitStack() as stack:
        drafts = {}
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with _blaming(path):
                draft = drafts[path] = stack.enter_context(draft_in(path.parent))
                content(draft) if callable(content) else draft.write_bytes(content)
        for path, draft in drafts.items():
            with _blaming(path):
                os.replace(draft, path)


@contextlib.contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """An error names the file that the user asked for, and not its draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None

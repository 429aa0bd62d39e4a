"""An output folder, which is checked before any long work and never silently overwritten.

A hidden manifest lists the files that were written, so that overwriting touches no others.
"""

import contextlib
import glob
import itertools
import json
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from dumbbell.errors import InputError
from dumbbell.files import (
    Content,
    draft_in,
    inputs_read,
    remove_abandoned_drafts,
    user_path,
    write_atomically,
)

FORMAT = 1
MANIFEST = ".dumbbell.json"
# A user's file with one of these names is refused before the run; any other clash, on writing.
USUAL_NAMES = (
    "result.json", "report.html", "runs.parquet", "runs.csv", "capture.pcap", "flow_series.parquet",
    "link_series.parquet", "short_flows.parquet", "policies/flow-0.npz", "policies/link-0.npz",
)  # fmt: skip
# A study's runs are too many to list. This pattern stands for those named by a key and a seed.
RUN_FILES = "runs/*.json"
_RUN_NAME = re.compile(r"[0-9a-f]{32}-\d+\.json")


class Manifest(NamedTuple):
    kind: str | None  # the command that wrote the files
    patterns: list[str]
    successor: str | None = None  # a study that began to overwrite them, and has not finished


class OutputFolder:
    """Creates the folder, or refuses to use it. Earlier output stays until the first write.

    `kind` names the command. With `resume`, earlier output of the same kind is kept and may be
    written again. No file among `inputs` is ever replaced or removed; by default they are the
    scenarios, traces and policies that this process has read.
    """

    def __init__(
        self,
        path: str | Path,
        kind: str,
        *,
        overwrite: bool = False,
        resume: bool = False,
        inputs: Iterable[str | Path] = inputs_read,
    ) -> None:
        if not str(path).strip():
            raise InputError("the output folder needs a name")
        self.path, self.kind = user_path(path), kind
        prepare_folder(self.path)
        remove_abandoned_drafts(self.path / "runs")
        self._manifest = earlier = read_manifest(self.path)
        self._replacing = overwrite
        resumes = (resume and earlier.kind == kind) or earlier.successor == kind
        if not (overwrite or resumes) and listed_files(self.path, earlier.patterns):
            raise InputError(
                f"{self.path} already holds the output of `dumbbell {earlier.kind}`; "
                "name another folder, or replace it with --overwrite (in Python, overwrite=True)"
            )
        spare_inputs(self.products(), inputs)
        self.expect(*USUAL_NAMES)

    def products(self) -> set[Path]:
        """The output that the folder holds now, apart from a study's stored runs."""
        return listed_files(self.path, set(self._manifest.patterns) - {RUN_FILES})

    def expect(self, *patterns: str) -> None:
        """Refuse now if somebody else's file matches one of these glob patterns."""
        unlisted = set(patterns) - set(self._manifest.patterns)
        found = {file for pattern in unlisted for file in _matches(self.path, pattern)}
        for file in sorted(found and found - self.products()):
            raise InputError(
                f"{file} is in the way, and is not this folder's earlier output; "
                "move it, or name another folder"
            )

    def write(self, files: Mapping[str, Content], runs: Collection[Path] = ()) -> None:
        """Write files by relative name. If there is no room for all of them, nothing changes.

        `runs` are the stored runs that belong with these files, which overwriting keeps.
        """
        patterns = [glob.escape(name) for name in files]
        self.expect(*patterns)
        with contextlib.ExitStack() as stack:
            drafts = {}
            for name, content in files.items():
                draft = drafts[self.path / name] = stack.enter_context(self.draft(name))
                content(draft) if callable(content) else draft.write_bytes(content)
            for target in drafts:
                _make_room(target)
            earlier, stale = self._manifest.patterns, set()
            if self._replacing:
                stale = listed_files(self.path, earlier) - set(runs)
                earlier = [RUN_FILES] if runs else []
            self._record(Manifest(self.kind, [*earlier, *patterns]), coming=patterns)
            self._replacing = False
            for file in stale:
                file.unlink()
            for target, draft in drafts.items():
                draft.replace(target)
        self._remove_empty_folders(stale)

    def reserve_runs(self) -> None:
        """Count the runs that a study will store as output. Nothing is removed until `write`."""
        self.expect(RUN_FILES)
        patterns = [*self._manifest.patterns, RUN_FILES]
        if not self.products():
            self._record(Manifest(self.kind, patterns))
        else:
            successor = self.kind if self._replacing else self._manifest.successor
            self._record(Manifest(self._manifest.kind, patterns, successor))

    def set_aside(self) -> Path:
        """Move the current output to a new folder, earlier/1 or the next, and return it."""
        places = (self.path / "earlier" / str(number) for number in itertools.count(1))
        place = next(place for place in places if not place.exists())
        moved = self.products()
        for file in sorted(moved):
            target = place / file.relative_to(self.path)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)
        self._record(Manifest(self.kind, self._manifest.patterns))
        self._remove_empty_folders(moved)
        return place

    @contextlib.contextmanager
    def draft(self, name: str = "") -> Iterator[Path]:
        """A temporary path to stream the file `name` into. Give `write` its `replace` method."""
        with draft_in(self.path) as path:
            try:
                yield path
            except OSError as error:
                if error.filename not in (None, path, str(path)):
                    raise
                raise OSError(error.errno, error.strerror, str(self.path / name)) from None

    def _record(self, manifest: Manifest, coming: Collection[str] = ()) -> None:
        """Write the manifest. Deleted files leave it, as the user may later reuse their names."""
        patterns = sorted(
            pattern
            for pattern in set(manifest.patterns)
            if pattern in (RUN_FILES, *coming) or listed_files(self.path, [pattern])
        )
        stored = {"format": FORMAT, "kind": manifest.kind, "files": patterns}
        if manifest.successor:
            stored["successor"] = manifest.successor
        write_atomically(self.path / MANIFEST, json.dumps(stored, indent=1).encode())
        self._manifest = manifest._replace(patterns=patterns)

    def _remove_empty_folders(self, gone: set[Path]) -> None:
        for folder in sorted({file.parent for file in gone} - {self.path}, reverse=True):
            with contextlib.suppress(OSError):  # it holds other files too
                folder.rmdir()


def prepare_folder(folder: Path, *, create: bool = True) -> None:
    """Try to write to a folder, or where it will be made, so that no long work is done in vain."""
    try:
        if create:
            folder.mkdir(parents=True, exist_ok=True)
        remove_abandoned_drafts(folder)
        nearest = next((place for place in (folder, *folder.parents) if place.exists()), folder)
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        files = [place for place in (folder, *folder.parents) if os.path.isfile(place)]
        cause = f"{'it' if files[0] == folder else files[0]} is a file" if files else error.strerror
        raise InputError(f"cannot write to the folder {folder}: {cause}") from None


def spare_inputs(replaced: Collection[Path], inputs: Iterable[str | Path]) -> None:
    """Refuse to replace or delete a file that is one of the inputs, under whatever name."""
    read = {_identity(name) for name in set(inputs)} - {None} if replaced else set()
    for file in sorted(replaced) if read else ():
        if _identity(file) in read:
            raise InputError(
                f"{file} is an input of this command, and the output would replace it; "
                "send the output elsewhere, or use a copy of the file"
            )


def _identity(name: str | Path) -> tuple[int, int] | None:
    try:
        status = os.stat(name)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.exists():
        return Manifest(None, [])
    try:
        stored = json.loads(path.read_bytes())
        patterns = [str(pattern) for pattern in stored["files"]]
        if any(Path(p).is_absolute() or ".." in Path(p).parts or not p for p in patterns):
            raise ValueError("it names a file outside the folder")
        return Manifest(str(stored["kind"]), patterns, stored.get("successor"))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}); name another folder") from None


def listed_files(folder: Path, patterns: Iterable[str]) -> set[Path]:
    """The files that a manifest's patterns stand for."""
    found = (file for pattern in patterns for file in _matches(folder, pattern))
    inside = folder.resolve()  # a linked subfolder may lead anywhere
    return {f for f in found if f.is_file() and f.parent.resolve().is_relative_to(inside)}


def _matches(folder: Path, pattern: str) -> Iterator[Path]:
    return (f for f in folder.glob(pattern) if pattern != RUN_FILES or _RUN_NAME.fullmatch(f.name))


def _make_room(target: Path) -> None:
    """Create the file's folder, so that any obstacle is found before old output is removed."""
    if target.is_dir() or (target.parent.exists() and not target.parent.is_dir()):
        obstacle = target if target.is_dir() else target.parent
        raise InputError(f"{obstacle} is in the way; move it, or name another folder")
    target.parent.mkdir(parents=True, exist_ok=True)

"""Where a training run's policy, report and checkpoint go. Importing this loads no Numba."""

import dataclasses
import json
import logging
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Generic, TypeVar

from dumbbell.errors import InputError
from dumbbell.files import Content, user_path, write_atomically, write_together
from dumbbell.interface import Tables
from dumbbell.interface.policy import IN_FOLDER, Policy
from dumbbell.report.folder import (
    RUN_FILES,
    listed_files,
    prepare_folder,
    read_manifest,
    spare_inputs,
)
from dumbbell.training.recipe import BaseRecipe
from dumbbell.version import __version__

log = logging.getLogger(__name__)
State = TypeVar("State")  # what a search needs in order to resume


class Files(ABC, Generic[State]):
    """`out` is the file for what the search finds, or a folder if it has no suffix.

    The constructor checks that the files can be written, and that no other file would be lost.
    """

    name_in_folder: str
    what: str  # the word for what is found

    def __init__(self, out: str | Path, recipe: BaseRecipe, *, overwrite: bool = False) -> None:
        if not str(out).strip():
            raise InputError("the output file needs a name")
        path = user_path(out)
        if path.is_dir() or not (path.suffix or path.exists()):
            self.found, self.report = path / self.name_in_folder, path / "report.html"
        else:
            self.found, self.report = path, path.with_suffix(".report.html")
        self.checkpoint = self.found.with_suffix(f".checkpoint{Path(self.name_in_folder).suffix}")
        self._fingerprint = recipe.fingerprint
        self._waiting: dict[Path, Content] = {}
        prepare_folder(self.found.parent)
        existing = [file for file in (self.found, self.report, self.checkpoint) if file.exists()]
        spare_inputs(existing, recipe.inputs)
        for file in existing:
            self._check_owner(file)
        self.resumed = self._read_checkpoint(overwrite)
        if existing and not (overwrite or self.resumed):
            raise InputError(f"{existing[0]} exists; name another, or replace it with --overwrite")

    def _check_owner(self, file: Path) -> None:
        """Refuse a file that training did not write, which not even `overwrite` may replace."""
        if not file.is_file():
            raise InputError(f"{file} is not an ordinary file; name another")
        place = file.parent.resolve() / file.name
        for folder in place.parents[:2]:  # `dumbbell run` saves policies in a subfolder
            manifest = read_manifest(folder)
            if place in listed_files(folder, set(manifest.patterns) - {RUN_FILES}):
                raise InputError(
                    f"{file} is the output of `dumbbell {manifest.kind}`; name another place"
                )
        if not (file.stat().st_size == 0 or self._is_from_training(file)):
            raise InputError(
                f"{file} is in the way, and is not the output of earlier training; "
                "move it, or name another place"
            )

    def _is_from_training(self, file: Path) -> bool:
        if file == self.checkpoint:  # judged by its name alone, since it may be damaged
            return True
        if file == self.report:  # a report is written only after what was found
            return self.found.exists() or file.name != "report.html"
        return self._could_be_found(file)

    @abstractmethod
    def _could_be_found(self, file: Path) -> bool: ...

    @abstractmethod
    def _load_checkpoint(self) -> tuple[Any, Any, State]:
        """The fingerprint, a list with an item for each finished generation, and the state."""

    def _read_checkpoint(self, overwrite: bool) -> State | None:
        if not self.checkpoint.exists():
            return None
        try:
            fingerprint, curve, state = self._load_checkpoint()
            if fingerprint != self._fingerprint or not isinstance(curve, list):
                raise InputError(
                    f"{self.checkpoint} is from a different training run "
                    "(its settings, its files or the code differ)"
                )
        except InputError as error:
            if overwrite:
                return None
            raise InputError(
                f"{error}; name another file, or start over with --overwrite"
            ) from None
        log.info("Resuming after generation %d, from %s", len(curve), self.checkpoint)
        return state

    def _save_found(self, content: Content) -> None:
        """Earlier output stays whole until `finish`. Meanwhile the checkpoint holds the search."""
        if self.found.exists() or self.report.exists():
            self._waiting[self.found] = content
        else:
            write_together({self.found: content})
            log.info("%s: %s", self.what, self.found)

    def finish(self, report: str) -> None:
        if self.report.exists():
            self._check_owner(self.report)  # another command may have used the folder meanwhile
        write_together(self._waiting | {self.report: report.encode(errors="replace")})
        if self._waiting:
            log.info("%s: %s", self.what, self.found)
        self.checkpoint.unlink(missing_ok=True)
        log.info("Report: %s", self.report)


class TuningDestination(Files[list[Any]]):
    """Tuned options are saved as JSON, or as TOML if the file's name ends in .toml."""

    name_in_folder = "options.json"
    what = "Options"
    _MARK = "tuned_by_dumbbell"

    def __init__(self, out: str | Path, recipe: BaseRecipe, *, overwrite: bool = False) -> None:
        if Path(out).suffix.lower() == ".npz":
            raise InputError(f"tuned options are not a policy; name a .json or .toml, not {out}")
        super().__init__(out, recipe, overwrite=overwrite)

    def _could_be_found(self, file: Path) -> bool:
        with file.open("rb") as opened:
            return self._MARK.encode() in opened.read(100)

    def _load_checkpoint(self) -> tuple[Any, Any, list[Any]]:
        try:
            saved = json.loads(self.checkpoint.read_bytes())
            return saved["fingerprint"], saved["scores"], saved["scores"]
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{self.checkpoint} is damaged") from None

    def save_checkpoint(self, scores: list[Any]) -> None:
        saved = {"fingerprint": self._fingerprint, "scores": scores}
        write_atomically(self.checkpoint, json.dumps(saved).encode())

    def save_options(self, kind: str, choice: str, options: dict[str, Any]) -> None:
        head = {self._MARK: __version__, kind: choice}
        text = json.dumps(head | {"options": options}, indent=1)
        if self.found.suffix.lower() == ".toml":
            text = "\n".join([*_toml_lines(head), "", "[options]", *_toml_lines(options)])
        self._save_found(f"{text}\n".encode())


def _toml_lines(table: dict[str, Any]) -> list[str]:
    return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in table.items()]


class Destination(Files[tuple[Tables, list[float], Any]]):
    """For a policy file, such as mine.npz."""

    name_in_folder = IN_FOLDER
    what = "Policy"

    def _could_be_found(self, file: Path) -> bool:
        try:
            Policy.load(file)
        except InputError:
            return False
        return True

    def _load_checkpoint(self) -> tuple[Any, Any, tuple[Tables, list[float], Any]]:
        saved = Policy.load(self.checkpoint)
        curve, attacks = saved.recipe.get("curve", []), saved.recipe.get("attacks", [])
        return saved.recipe.get("fingerprint"), curve, (saved.tables, curve, attacks)

    def save_policy(self, policy: Policy) -> None:
        self._save_found(policy.save)

    def save_checkpoint(self, policy: Policy, attacks: list[Any]) -> None:
        """A checkpoint is a policy file too, so a run can be tried out while it goes on."""
        recipe = policy.recipe | {"fingerprint": self._fingerprint, "attacks": attacks}
        dataclasses.replace(policy, recipe=recipe).save(self.checkpoint)

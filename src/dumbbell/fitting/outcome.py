"""What `fit` returns, and the files that it writes."""

import json
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomli_w

from dumbbell.errors import InputError
from dumbbell.files import user_path, write_together
from dumbbell.fitting.check import Check
from dumbbell.fitting.findings import Evidence
from dumbbell.fitting.path import NAMES, FittedPath
from dumbbell.report.folder import OutputFolder, prepare_folder, spare_inputs
from dumbbell.scenario import Scenario, load_scenario
from dumbbell.scenario.ranges import Ranges, load_ranges
from dumbbell.version import __version__

if TYPE_CHECKING:
    from dumbbell.report.page import Page


class Destination:
    """The three files of a fit. Making one checks that they can be written."""

    def __init__(self, out: str | Path, overwrite: bool, inputs: list[Path]) -> None:
        if not str(out).strip():
            raise InputError("the output needs a name, such as path.toml")
        given, self._managed = user_path(out), None
        if given.suffix.lower() == ".toml" and not given.is_dir():
            self.files = given, given.with_suffix(".ranges.toml"), given.with_suffix(".html")
        elif given.suffix and not given.is_dir():
            raise InputError(f"name the output like path.toml, or name a folder; not {given}")
        else:
            self.files = given / "path.toml", given / "path.ranges.toml", given / "report.html"
            self._managed = OutputFolder(given, "fit", overwrite=overwrite, inputs=inputs)
            self._managed.expect(*(file.name for file in self.files))
        spare_inputs(self.files, inputs)
        for file in self.files:
            if file.is_dir():
                raise InputError(f"{file} is in the way; move it, or choose another name")
            if file.exists() and not overwrite:
                advice = "replace it with --overwrite (in Python, overwrite=True)"
                raise InputError(f"{file} exists; choose another name, or {advice}")
        prepare_folder(self.files[0].parent, create=False)

    def write(self, texts: Iterable[str]) -> None:
        """If there is no room for all of them, nothing changes."""
        contents = dict(zip(self.files, (t.encode(errors="replace") for t in texts), strict=True))
        if self._managed:
            self._managed.write({file.name: content for file, content in contents.items()})
        else:
            write_together(contents)


@dataclass(frozen=True)
class Fit:
    """A fitted path. Only `inputs` holds the files' names, since a name may hold an address."""

    path: FittedPath
    evidence: list[Evidence]
    check: Check | None
    inputs: list[Path]
    files: tuple[Path, Path, Path] | None = None  # the scenario, ranges and report, once saved

    @property
    def scenario(self) -> Scenario:
        return load_scenario(self.path.scenario())

    @property
    def ranges(self) -> Ranges:
        return load_ranges(self.path.ranges())

    @property
    def verdict(self) -> str:
        return self.check.verdict if self.check else "There is no TCP transfer to check it against."

    def rows(self) -> list[tuple[str, str, str]]:
        """Each quantity, its estimate in words, and the basis of that."""
        rows = []
        for name, found in self.path.findings.items():
            if found.value is None:
                estimate: str = found.status
            elif found.status != "measured":
                estimate = f"{found.status} {NAMES[name].show(found.value)}"
            else:
                estimate = NAMES[name].show(found.value) if found.value else "none seen"
            if name == "capacity" and (steps := self.path.capacity):
                low, high = (NAMES[name].show(steps.quantile(share)) for share in (0.05, 0.95))
                estimate += f" on average, mostly {low} to {high}"
            rows.append((NAMES[name].title, estimate, found.basis))
        return rows

    def scenario_text(self) -> str:
        """TOML, under comments that say what in it was not measured."""
        doubts = [
            f"{title}: {estimate}. {basis}"
            for (title, estimate, basis), found in zip(
                self.rows(), self.path.findings.values(), strict=True
            )
            if found.status != "measured"
        ]
        if doubts:
            doubts.insert(0, "A bound or a default stands in for each of these:")
        lines = (
            textwrap.fill(text, 98, initial_indent="# ", subsequent_indent="#   ") + "\n"
            for text in (self.verdict, *doubts)
        )
        scenario = self.path.scenario()
        (link,), (flow,) = scenario.pop("link"), scenario.pop("flow")
        # Written table by table, since tomli_w would put a short [[link]] on one line.
        policer = {"policer": link.pop("policer")} if "policer" in link else {}
        parts = [tomli_w.dumps(scenario), "[[link]]\n" + tomli_w.dumps(link)]
        parts += [tomli_w.dumps({"link": policer})] * bool(policer)
        return "\n".join(["".join(lines), *parts, "[[flow]]\n" + tomli_w.dumps(flow)])

    def ranges_text(self) -> str:
        """A line for each key. JSON spells these strings, numbers and pairs as TOML does."""
        return "".join(
            f"{key} = {json.dumps(value)}\n" for key, value in self.path.ranges().items()
        )

    def to_dict(self) -> dict[str, Any]:
        estimates = {}
        for name, found in self.path.findings.items():
            figures = (found.value, found.low, found.high)
            scaled = [
                None if found.value is None else (x or 0) * NAMES[name].scale for x in figures
            ]
            estimate = dict(zip(("value", "low", "high"), scaled, strict=True))
            estimates[NAMES[name].field] = estimate | {"status": found.status, "basis": found.basis}
        check: dict[str, Any] | None = None
        if self.check:
            check = {"sender": self.check.sender, "verdict": self.check.verdict}
            for pair in self.check.pairs:
                check[pair.field] = {"measured": pair.measured, "simulated": pair.simulated}
        return {
            "version": __version__,
            "files": [{"read_as": file.read_as, "notes": file.notes} for file in self.evidence],
            "estimates": estimates,
            "check": check,
            "scenario": self.path.scenario(),
            "ranges": self.path.ranges(),
        }

    def report(self) -> "Page":
        from dumbbell.fitting.page import fit_page

        saved = {"The scenario": self.scenario_text(), "Ranges for training": self.ranges_text()}
        return fit_page(self.path, self.evidence, self.check, self.rows(), self.verdict, saved)

    def save(self, out: str | Path, *, overwrite: bool = False) -> tuple[Path, Path, Path]:
        """Write the scenario, the ranges and the report, and return their paths."""
        destination = Destination(out, overwrite, self.inputs)
        destination.write([self.scenario_text(), self.ranges_text(), self.report().html()])
        return destination.files

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

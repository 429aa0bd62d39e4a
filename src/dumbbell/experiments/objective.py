"""What "best" means: one field of a run's result, to be minimised or maximised."""

import json
import math
import re
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from dumbbell.errors import InputError, unknown
from dumbbell.experiments.rows import FIGURES, FLOW_BY_PLACE, figures, flow_parts, link_parts
from dumbbell.measurements import FlowResult, LinkResult
from dumbbell.report.measures import APP, REGRET, column_of, figure_and_part
from dumbbell.result import Result
from dumbbell.scenario import Flow, Scenario

# A stream of short flows always has a few under way when the run ends.
LEAST_COMPLETED_OF_STREAM = 0.9


def _numeric_fields(cls: type) -> list[str]:
    hints = typing.get_type_hints(cls)
    return [name for name, hint in hints.items() if hint in (int, float, float | None)]


_OF_FLOWS, _OF_LINKS = _numeric_fields(FlowResult), _numeric_fields(LinkResult)
_FIELDS = [*FIGURES, *_OF_FLOWS, *_OF_LINKS]


@dataclass(frozen=True)
class Objective:
    """A flow's field counts by its mean over the flows, and a link's is the bottleneck's."""

    field: str = "regret"
    maximise: bool = False

    @classmethod
    def parse(cls, given: "str | Objective") -> "Objective":
        """Read "FIELD", "min:FIELD" or "max:FIELD"."""
        if isinstance(given, Objective):
            return given
        parts = re.fullmatch(r"(?:(min|max)\s*:)?([^\[]*)(.*)", str(given).strip(), re.I | re.S)
        assert parts
        field = parts[2].strip().lower() + parts[3]
        is_of_app = re.fullmatch(rf"{re.escape(APP)}\w+", field)  # each application has its own
        if not (field in _FIELDS or is_of_app or figure_and_part(field)[1]):
            raise InputError(unknown("objective", field, {*_FIELDS, f"{APP}delay_p95_ms"}))
        return cls(field, (parts[1] or "").lower() == "max")

    @classmethod
    def default_for(cls, flows: Iterable[Flow]) -> "Objective":
        """Regret, unless every flow under study is a finite transfer or an application.

        Regret rewards a short queue, and does not judge how long such a flow's user waits.
        """
        works = {_work_of(flow) for flow in flows if flow.sender.reliable}
        if not works or "bulk" in works:
            return cls()
        if works == {"transfer"}:
            return cls("completion_s")
        if works == {"video"}:  # a player's segments arrive soonest at its lowest bitrate
            return cls(f"{APP}bitrate_mbps", maximise=True)
        return cls(f"{APP}delay_p95_ms")

    def check_part(self, scenarios: Iterable[Scenario]) -> None:
        """Refuse a field such as `drop_fraction[up]` if no scenario has that link or flow."""
        if (part := figure_and_part(self.field)[1]) is None:
            return
        parts = set()
        for each in scenarios:
            parts |= {*link_parts(each), *flow_parts(each)}
            parts |= {f"flow.{index}" for index in range(len(each.flow))}
        if part not in parts:
            raise InputError(f"objective: {unknown('link or flow', part, parts)}")

    def __str__(self) -> str:
        return f"max:{self.field}" if self.maximise else self.field

    @property
    def sign(self) -> int:
        """A value times this is better when it is lower."""
        return -1 if self.maximise else 1

    @property
    def is_regret(self) -> bool:
        return self == Objective()

    @property
    def label(self) -> str:
        """For a column or an axis. The field's name carries its unit."""
        return "Regret" if self.is_regret else self.field

    @property
    def caption(self) -> str:
        if self.is_regret:
            return "Ranked by regret; 0 is ideal."
        if self.maximise:
            return f"Ranked by {self.field}; higher is better."
        is_wanted = re.search("goodput|bitrate|jain|utilization|delivered", self.field)
        hint = f" For the highest, give max:{self.field}." if is_wanted else ""
        return f"Ranked by {self.field}; lower is better.{hint}"

    @property
    def explanation(self) -> str:
        """The caption for a report, which has room for the definition of regret."""
        return f"Ranked by regret. {REGRET}" if self.is_regret else self.caption

    def value(self, result: Result) -> float | None:
        """None if the run has no such figure, as when a transfer never finished."""
        if self.field in ("regret", "goodput_mbps", "jain"):
            return typing.cast(float | None, getattr(result, self.field))
        return self.of_row(result.to_dict() | figures(result))

    def cost(self, result: Result) -> float:
        """Lower is better, and a run with no value is worst of all."""
        value = self.value(result)
        return math.inf if value is None else self.sign * value

    def obstacle(self, row: Mapping[str, Any]) -> str | None:
        """Why this run makes any ranking wrong, if it does: the quickest would have no value."""
        if self.field == "completion_s" and row.get("ended_in_warmup"):
            return "a transfer ended in the warm-up, so it has no completion_s; shorten the warm-up"
        return None

    def of_row(self, row: Mapping[str, Any]) -> float | None:
        """The value of a run that a study has stored."""
        field, flows = self.field, row.get("flows")
        if not flows:  # the run failed
            return None
        figure, part = figure_and_part(field)
        if part:  # a table that has a name still answers to its place
            if (place := FLOW_BY_PLACE.fullmatch(part)) and int(place[1]) < len(row["tables"]):
                field = column_of(figure, row["tables"][int(place[1])])
            return _mean_of_all([json.loads(row["parts"]).get(field)])
        if field.startswith(APP):
            name, apps = field.removeprefix(APP), (flow.get("app") or {} for flow in flows)
            return _mean_of_all([app[name] for app in apps if name in app])
        if field == "completion_s":  # its mean leaves out the transfers that never finished
            has_stream = any(flow["completion_by_size"] for flow in flows)
            least = LEAST_COMPLETED_OF_STREAM if has_stream else 1
            if row["completed_fraction"] is not None and row["completed_fraction"] < least:
                return None
        if field in FIGURES:
            return _mean_of_all([row[field]])
        if field in _OF_FLOWS:
            return _mean_of_all([flow[field] for flow in flows if flow[field] is not None])
        return _mean_of_all([row["links"][row["main_link"]][field]])


def _work_of(flow: Flow) -> str:
    name = flow.app.name
    return "transfer" if name == "bulk" and (flow.size or flow.arrivals) else name


def _mean_of_all(values: list[Any]) -> float | None:
    return fmean(values) if values and all(isinstance(v, int | float) for v in values) else None

"""A study's rows as data frames, and their means with 95% intervals."""

import json
import logging
import typing
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from dumbbell import stats
from dumbbell.experiments.objective import Objective
from dumbbell.experiments.rows import EVERY_MEASURE, FIGURES
from dumbbell.experiments.runner import Rows
from dumbbell.measurements import FlowResult, LinkResult
from dumbbell.report.measures import APP, APP_FIGURES, figure_and_part
from dumbbell.report.parts import part_columns

log = logging.getLogger(__name__)
_TYPES = {str: pl.String, int: pl.Int64, float: pl.Float64}
_SIZE_CLASS = dict.fromkeys(("up_to_bytes", "started", "completed"), pl.Int64)
_TIMES = dict.fromkeys(("mean_s", "p50_s", "p95_s", "p99_s"), pl.Float64)
_BY_SIZE = pl.List(pl.Struct({**_SIZE_CLASS, **_TIMES}))


def _list_of(cls: type, **special: Any) -> pl.List:
    """The column type for a list of a dataclass. `float | None` counts as a float."""
    hints = typing.get_type_hints(cls).items()
    plain = {name: (*typing.get_args(hint), hint)[0] for name, hint in hints}
    return pl.List(pl.Struct({n: special.get(n) or _TYPES[kind] for n, kind in plain.items()}))


def _flows_type(part_names: Iterable[str]) -> pl.List:
    """Each application has figures of its own, so the type depends on the runs."""
    names = dict.fromkeys([*APP_FIGURES, *(figure_and_part(name)[0] for name in part_names)])
    app = pl.Struct({name.removeprefix(APP): pl.Float64 for name in names if name.startswith(APP)})
    return _list_of(FlowResult, completion_by_size=_BY_SIZE, app=app)


_SCHEMA: dict[str, Any] = {
    "seed": pl.Int64,
    **dict.fromkeys((*FIGURES, "engine_cpu_s"), pl.Float64),
    "error": pl.String,
    "flows": _flows_type(()),
    "links": _list_of(LinkResult),
    "scenario": pl.String,
    "format": pl.Int64,
    "version": pl.String,
    "key": pl.String,
}


def runs_frame(rows: Rows, objective: Objective | None = None) -> pl.DataFrame:
    """Labels, then results. If `flows` is a label, the flows' results are in `flows_results`.

    `score` is each run's value of the `objective`, unless its row already has one.
    """
    objective = objective or Objective()
    left = pl.DataFrame({axis: [label[axis] for label in rows.labels] for axis in rows.labels[0]})
    stored = [json.loads(line) for line in rows.lines]
    parts = [json.loads(row.get("parts", "{}")) for row in stored]
    names = dict.fromkeys(name for of_run in parts for name in of_run)
    right = pl.read_ndjson(b"\n".join(rows.lines), schema=_SCHEMA | {"flows": _flows_type(names)})
    of_parts = [pl.Series(n, [of_run.get(n) for of_run in parts], pl.Float64) for n in names]
    usual, place = right.get_columns(), right.get_column_index("engine_cpu_s")
    right = pl.DataFrame([*usual[:place], *of_parts, *usual[place:]])
    scores = [row["score"] if "score" in row else objective.of_row(row) for row in stored]
    if cause := next(filter(None, map(objective.obstacle, stored)), None):
        log.warning("No run is scored, because %s.", cause)
        scores = [None] * len(scores)
    right = right.with_columns(
        objective=pl.lit(str(objective)), score=pl.Series(scores, dtype=pl.Float64)
    )
    return left.hstack(right.rename({n: f"{n}_results" for n in left.columns if n in _SCHEMA}))


def objective_of(frame: pl.DataFrame) -> Objective:
    """What a study's runs, or its summary, are ranked by."""
    return Objective.parse(frame["objective"][0])


def flat(runs: pl.DataFrame) -> pl.DataFrame:
    """The columns that fit in a spreadsheet's cells."""
    return runs.select(n for n, t in runs.schema.items() if not t.is_nested() and n != "scenario")


def figures_in(runs: pl.DataFrame) -> list[str]:
    """The figures that every study has, and those of these runs' links and UDP flows."""
    return [*FIGURES, *part_columns(runs), *(["score"] if "score" in runs else [])]


def summarise(
    runs: pl.DataFrame,
    by: Sequence[str],
    strata: Sequence[str] = (),
    figures: Iterable[str] | None = None,
    with_counts: bool = False,
) -> pl.DataFrame:
    """A row for each value of the `by` columns: each figure's mean, with `_low` and `_high`.

    The mean weighs each value of the `strata` columns equally, and takes them as fixed.
    `with_counts` adds `_n`, the number of runs in which the figure has a value.
    """
    names = figures_in(runs) if figures is None else list(figures)
    counts = {"runs": pl.len().cast(pl.Int64), "failed": pl.col("error").count().cast(pl.Int64)}
    if "score" in names:
        counts["no_value"] = (pl.col("score").is_null() & pl.col("error").is_null()).sum()
    # Polars reads some names as patterns, and users' keys may hold a `*`.
    keys = {name: f"key{index}" for index, name in enumerate([*by, *strata])}
    outer = [keys[name] for name in by]
    groups = runs.rename(keys).group_by(keys.values(), maintain_order=True).agg(*names, **counts)
    groups = groups.group_by(outer, maintain_order=True).agg(*names, pl.col(*counts).sum())
    columns = groups.select(*outer, *counts).rename({keys[name]: name for name in by})
    if "score" in names:
        columns = columns.cast({"no_value": pl.Int64})
        columns = columns.with_columns(objective=pl.lit(runs["objective"][0]))
    added = []  # joined once, since there can be thousands
    for name in names:
        intervals = [stats.stratified(samples) for samples in groups[name].to_list()]
        figure = objective_of(runs).field if name == "score" else name
        if measure := EVERY_MEASURE.get(figure_and_part(figure)[0]):
            intervals = [interval.within(0.0, measure.most) for interval in intervals]
        for suffix, part in (("", "mean"), ("_low", "low"), ("_high", "high")):
            values = [getattr(interval, part) for interval in intervals]
            added.append(pl.Series(name + suffix, values, pl.Float64))
        if with_counts:
            added.append(pl.Series(f"{name}_n", [i.n for i in intervals]))
    return columns.hstack(added)


def shown(row: Mapping[str, Any], figure: str) -> stats.Interval:
    """A figure of a summary's row, in the unit that its title gives."""
    mean, low, high = (row[figure + suffix] for suffix in ("", "_low", "_high"))
    interval = stats.Interval(mean, low, high, row["runs"] - row["failed"])
    return EVERY_MEASURE[figure].shown(interval) if figure in EVERY_MEASURE else interval

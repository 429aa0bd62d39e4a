"""Split a study's frame into the figures of the whole network and those of each of its parts.

A part is one of several links, or a `[[flow]]` table of UDP traffic or of an application. Its
columns are named as in `drop_fraction[up]`, `loss_fraction[flow.2]` and `app.stall_s[film]`.
"""

from typing import NamedTuple

import polars as pl

from dumbbell.report.measures import APP, LINK_FIGURES, MEASURES, figure_and_part

MAX_PARTS = 12  # of each kind that get a table
ENDINGS = ("", "_low", "_high")  # of a summary's columns
MAIN_LINK = (
    "Where a network has several links, the link's figures here are of the narrowest on the first "
    "flow's path. Each link also has figures of its own."
)


def part_columns(frame: pl.DataFrame) -> list[str]:
    return [name for name in frame.columns if figure_and_part(name)[1] is not None]


class Part(NamedTuple):
    title: str
    frame: pl.DataFrame  # with this part's figures alone, under their plain names
    note: str  # the last that is shown of a kind tells how many are not


def parts_of(frame: pl.DataFrame) -> list[Part]:
    """The first `MAX_PARTS` of each kind that have any figure."""
    columns = frame.to_dict()
    kinds: dict[str, dict[str, dict[str, pl.Series]]] = {}
    for column in part_columns(frame):
        figure, name = figure_and_part(column)
        traffic = "Application of" if figure.startswith(APP) else "UDP traffic of"
        of_kind = kinds.setdefault("Link" if figure in LINK_FIGURES else traffic, {})
        own = {figure + end: columns[column + end] for end in ENDINGS if column + end in columns}
        of_kind.setdefault(str(name), {}).update(own)
    labels, parts = _without(frame, [*MEASURES, *part_columns(frame)]), []
    for kind, of_kind in kinds.items():
        known = [name for name, own in of_kind.items() if any(map(pl.Series.count, own.values()))]
        parts += [
            Part(f"{kind} {n}", labels.with_columns(**of_kind[n]), "") for n in known[:MAX_PARTS]
        ]
        if more := len(known[MAX_PARTS:]):
            note = f"{more:,} more tables like this are left out; the saved data has them."
            parts[-1] = parts[-1]._replace(note=note)
    return parts


def has_several_links(frame: pl.DataFrame) -> bool:
    """Whether the network of any row has more than one link."""
    return any(frame[column].count() for column in _utilization_columns(frame))


def whole_of(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame, without the main link's figures if every network has several links."""
    if not has_several_links(frame):
        return frame
    is_single = pl.all_horizontal(pl.col(_utilization_columns(frame)).is_null())
    singles = frame.filter(is_single, pl.col("utilization").is_not_null())
    return frame if len(singles) else _without(frame, list(LINK_FIGURES))


def _utilization_columns(frame: pl.DataFrame) -> list[str]:
    return [name for name in part_columns(frame) if figure_and_part(name)[0] == "utilization"]


def _without(frame: pl.DataFrame, figures: list[str]) -> pl.DataFrame:
    dropped = {figure + end for figure in figures for end in ENDINGS}
    return pl.DataFrame([column for column in frame if column.name not in dropped])

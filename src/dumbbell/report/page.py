"""A self-contained HTML page of text, tables and charts. Every string is escaped."""

import functools
import html
import itertools
import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import jinja2

from dumbbell.files import Content
from dumbbell.report import latex
from dumbbell.report.cells import Badge as Badge
from dumbbell.report.cells import cell_of
from dumbbell.report.style import WIDE, Chart, Palette
from dumbbell.version import __version__

# The page says so wherever one of these leaves something out.
MAX_ROWS = 200  # of a table
MAX_BLOCKS = 100  # of a section
MAX_CODE_CHARS = 100_000
MAX_WHOLE_JSON_CHARS = 30_000  # without indents; in larger settings, lists are shortened
MAX_ITEMS = 10  # of a shortened list


@dataclass(frozen=True)
class Table:
    """A cell is text, a number, None, a `Badge`, or an `Interval`."""

    headers: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""
    caption: str = ""


@dataclass(frozen=True)
class Tiles:
    """Headline figures, each a (label, value, unit)."""

    figures: Sequence[tuple[str, Any, str]]


@dataclass(frozen=True)
class Code:
    """Preformatted text, folded away under its title."""

    title: str
    text: str

    @classmethod
    def of_settings(cls, title: str, settings: Any, whole: str) -> "Code":
        """Plain data as JSON. If it is large, lists are cut short, and `whole` has them."""
        if len(json.dumps(settings)) > MAX_WHOLE_JSON_CHARS:
            title = f"{title} (long lists are shortened; {whole} has them whole)"
            settings = _shortened(settings)
        return cls(title, json.dumps(settings, indent=2, ensure_ascii=False))


def _shortened(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _shortened(value) for key, value in data.items()}
    if not isinstance(data, list):
        return data
    more = [f"… and {len(data) - MAX_ITEMS:,} more"] if len(data) > MAX_ITEMS else []
    return [*map(_shortened, data[:MAX_ITEMS]), *more]


Block: TypeAlias = str | Table | Tiles | Code | Chart


@dataclass(frozen=True)
class Section:
    """A plain string is a paragraph. A section with no blocks is left out."""

    title: str
    blocks: Sequence[Block]


@dataclass
class Page:
    title: str
    subtitle: str = ""
    sections: list[Section] = field(default_factory=list)
    names: Sequence[str] = ()  # the senders or queues, which each keep one colour throughout

    @property
    def charts(self) -> list[Chart]:
        return [b for section in self.sections for b in section.blocks if isinstance(b, Chart)]

    @property
    def tables(self) -> list[Table]:
        """One with no title of its own gets its section's."""
        found = ((s, b) for s in self.sections for b in s.blocks if isinstance(b, Table))
        return [replace(table, title=table.title or section.title) for section, table in found]

    def html(self) -> str:
        palette = Palette(self.names)
        return _template().render(
            page=self,
            sections=[section for section in self.sections if section.blocks],
            svg=lambda chart: chart.inline(palette),
        )

    def files(self, figures: str | None = None) -> dict[str, Content]:
        """For `OutputFolder.write`: report.html, and given a format, the files for a paper."""
        files: dict[str, Content] = {"report.html": self.html().encode(errors="replace")}
        return files | self._for_paper(figures) if figures else files

    def _for_paper(self, kind: str) -> dict[str, bytes]:
        """Each chart and each of its panels, each table as LaTeX, and a document of them all."""
        palette, sections = Palette(self.names, for_print=True), []
        files: dict[str, bytes] = {}

        def save(chart: Chart) -> tuple[str, float]:
            name, printed = _unused_name(files, "figures", chart.name, kind), chart.for_paper()
            files[name] = printed.render(kind, palette)
            return name, printed.width

        wholes = [save(chart) for chart in self.charts]  # first, so that no panel takes their names
        for section in self.sections:
            floats = []
            untitled = sum(isinstance(b, Table) and not b.title for b in section.blocks)
            for block in section.blocks:
                if isinstance(block, Chart):
                    whole = wholes.pop(0)
                    panels = list(map(save, block.panels)) or [whole]
                    floats.append(latex.figure(panels, block.title, block.caption))
                elif isinstance(block, Table):
                    title = block.title or section.title
                    stem = title if block.title or untitled == 1 else f"{title} {block.headers[0]}"
                    name = _unused_name(files, "tables", stem, "tex")
                    table = latex.Tabular(block.headers, block.rows, title, block.caption)
                    files[name] = table.source().encode(errors="replace")
                    floats.append(table.floating(name))
            sections.append(floats)
        if kind in latex.FIGURE_FORMATS:
            document = latex.document(self.title, self.subtitle, sections)
            files["report.tex"] = document.encode(errors="replace")
        return files

    def _repr_html_(self) -> str:
        """The page in an iframe, which keeps its CSS apart from the notebook's."""
        frame = '<iframe srcdoc="{}" style="width:100%;height:1150px;border:0"></iframe>'
        return frame.format(html.escape(self.html()))


def _unused_name(taken: Collection[str], folder: str, title: str, ending: str) -> str:
    """A file's name that is safe and new, whatever the chart or table is called."""
    stem = re.sub(r"\W+", "-", title.lower().replace("'", ""), flags=re.ASCII)[:80].strip("-")
    stem = stem or folder.removesuffix("s")
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for each in stems if (name := f"{folder}/{each}.{ending}") not in taken)


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dumbbell.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": cell_of, "kind": lambda block: type(block).__name__}
    environment.globals |= {"version": __version__, "max_rows": MAX_ROWS, "wide": WIDE}
    environment.globals |= {"max_blocks": MAX_BLOCKS, "max_code_chars": MAX_CODE_CHARS}
    return environment.get_template("page.html")

"""Print one run's result as tables."""

import textwrap

from dumbbell.cli.terminal import cell, console, print_table
from dumbbell.report import rows
from dumbbell.result import Result

MAX_FLOW_ROWS = 16  # with more flows than this, a row gives the means of a group of them
# The columns that a terminal has no room for
REPORT_ONLY: tuple[str, ...] = ("rtt_p99_ms", "timeouts", "packets", "app.delay_p50_ms")
REPORT_ONLY += ("app.delay_p99_ms", "app.unfinished", "app.switches", "app.stalls", "app.startup_s")


def print_result(result: Result) -> None:
    groups = rows.flow_groups(result, MAX_FLOW_ROWS)
    for udp in (False, True):
        title = "Means over each row's flows" if len(groups) < len(result.flows) else ""
        _print(title, *rows.flow_table(result, groups, udp, REPORT_ONLY))
    for name, table in rows.app_tables(result, groups, REPORT_ONLY).items():
        _print(f"Application: {name}", *table)
    for index, stream in rows.streams(result)[:MAX_FLOW_ROWS]:
        title = f"Short flows of {rows.flow_name(result, index)}"
        _print(title, rows.SIZE_HEADERS, rows.by_size(stream))
    if more := len(rows.streams(result)[MAX_FLOW_ROWS:]):
        console().print(f"And {more:,} more streams of short flows; see --out or --json.")
    _print("", *rows.link_table(result, REPORT_ONLY))
    console().print(
        f"Goodput {cell(result.goodput_mbps)} Mbps, Jain's index {cell(result.jain)}, "
        f"regret {cell(result.regret)} (0 is ideal); seed {result.scenario.seed}."
    )


def _print(title: str, headers: list[str], cells: list[list[object]]) -> None:
    if cells:
        narrow = [textwrap.fill(header, 8, break_long_words=False) for header in headers]
        print_table(title, narrow, cells)

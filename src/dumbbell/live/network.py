"""Turn one column of a view into a scenario, and into the command and the file that repeat it."""

import json
import os
import shlex
import subprocess
from typing import Any, NamedTuple

from dumbbell.errors import InputError
from dumbbell.interface.options import parse_value
from dumbbell.live.stock import RADIOS, UNNAMED, Stock, spell
from dumbbell.live.view import Column, View
from dumbbell.native.records import layout
from dumbbell.runtime import catalog
from dumbbell.scenario import Scenario, load_scenario
from dumbbell.scenario.writing import essentials, toml_bytes
from dumbbell.units import Parsed

MAX_PACKETS = 30_000_000  # that the links could carry in one run
MAX_FLOWS = 2000
MAX_BUFFER_PACKETS = 1_000_000
MAX_STATE_BYTES = 200_000_000
COMPETITOR_JOINS = 0.25  # of the way through the run
SAVED_AS = "lab.toml"


class Network(NamedTuple):
    scenario: Scenario
    command: str
    toml: str


def build(stock: Stock, view: View, column: Column) -> Network:
    changes = view.quantities()
    flags = list(changes.items())
    if view.trace:
        changes["trace"] = stock.trace(view.trace)
        radio = view.trace in RADIOS
        flags += [("set", f"trace={_inline(changes['trace'])}") if radio else ("trace", view.trace)]
    for kind, text in (("sender", column.sender), ("queue", column.queue), ("app", view.app)):
        if text:
            changes[kind], spelling = stock.choose(kind, text)
            flags.append((kind, spell(spelling._replace(label=_for_shell(spelling.label)))))
    if view.ecn:
        changes["ecn"] = parse_value(view.ecn)
        flags.append(("set", f"ecn={view.ecn}"))
    scenario = load_scenario(stock.scenario(view.scenario), changes)
    if view.competitor:
        scenario = _with_competitor(stock, view, scenario)
        # No flag adds a [[flow]] table, so the command sets them all.
        tables = essentials(scenario)["flow"]
        for table in tables:
            table |= {key: _for_shell(table[key]) for key in table if key.endswith("_label")}
        flags = [flag for flag in flags if flag[0] not in ("sender", "app", "rtt", "flows")]
        flags.append(("set", f"flow={_inline(tables)}"))
    _check_size(scenario)
    plugins = [("plugin", plugin) for plugin in _plugins(stock, scenario, view)]
    name = view.scenario or stock.first_scenario
    words = [SAVED_AS] if name == UNNAMED else [name] * (name != "default")
    for flag, value in plugins + flags * (name != UNNAMED):
        words += [f"--{flag}={value}"] if value.startswith("-") else [f"--{flag}", value]
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return Network(scenario, join(["dumbbell", "run", *words]), toml_bytes(scenario).decode())


def _for_shell(label: str | None) -> str | None:
    """Windows' shells share no safe way to quote free text, so there a command has no labels."""
    return None if os.name == "nt" else label


def _with_competitor(stock: Stock, view: View, scenario: Scenario) -> Scenario:
    first = scenario.flow[0]
    table = {
        "name": "competitor",
        "sender": stock.choose("sender", view.competitor)[0],
        "rtt": view.competitor_rtt or Parsed(first.rtt),
        "start": Parsed(COMPETITOR_JOINS * scenario.duration),
        **{key: getattr(first, key) for key in ("ecn", "path", "ack_path")},
    }
    return load_scenario(scenario, {"flow": [*scenario.flow, table]})


def _plugins(stock: Stock, scenario: Scenario, view: View) -> list[str]:
    """Those that the run uses, and those that its scenario's file needs in order to load."""
    used = [
        getattr(table, kind, None)
        for each in (scenario, stock.scenario(view.scenario))
        for table in (*each.flow, *each.link)
        for kind in catalog.ALL_KINDS
    ]
    return list(dict.fromkeys(plugin for each, plugin in stock.plugin_of.items() if each in used))


def _inline(value: Any) -> str:
    """As TOML on one line. JSON writes strings, numbers and flags in the same way."""
    if isinstance(value, dict):
        pairs = (f"{key}={_inline(item)}" for key, item in value.items() if item is not None)
        return f"{{{','.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_inline, value))}]"
    return json.dumps(value, ensure_ascii=False)


def _check_size(scenario: Scenario) -> None:
    rates = [link.expected_rate for link in scenario.link]
    buffers = [scenario.buffer_and_mtu(index, rate) for index, rate in enumerate(rates)]
    per_second = sum(rate / 8 / mtu for rate, (_, mtu) in zip(rates, buffers, strict=True))
    state = sum(f.count * layout(f.sender.state, f.sender_options).size for f in scenario.flow)
    state += sum(layout(link.queue.state, link.queue_options).size for link in scenario.link)
    for amount, limit, what, advice in (
        (scenario.flow_count, MAX_FLOWS, "flows", "Use fewer"),
        (per_second * scenario.duration, MAX_PACKETS, "packets", "Lower the rate or the duration"),
        (max(b / mtu for b, mtu in buffers), MAX_BUFFER_PACKETS, "packets of buffer", "Shrink it"),
        (state, MAX_STATE_BYTES, "bytes of algorithms' state", "Use fewer flows or smaller tables"),
    ):
        if amount > limit:
            raise InputError(
                f"{amount:,.0f} {what} are past the lab's limit of {limit:,}. "
                f"{advice}, or use `dumbbell run`."
            )

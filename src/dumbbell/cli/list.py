"""`dumbbell list`."""

import json as json_text
from pathlib import Path
from typing import Any

from dumbbell.cli import terminal
from dumbbell.cli.flags import Json
from dumbbell.errors import InputError, unknown
from dumbbell.interface import Algorithm
from dumbbell.interface.options import plain_name
from dumbbell.runtime import catalog
from dumbbell.scenario import built_in_scenarios
from dumbbell.scenario.load import BUILT_IN, read_toml, validate


def command(name: str | None = None, /, *, json: Json = False) -> None:
    """Show the senders, queues, applications and built-in scenarios, with their options.

    Parameters
    ----------
    name
        Explain an algorithm's or a plug-in's options, or print a built-in scenario's file.
        NAME:option=value also checks those options, and shows them beside the defaults.
    """
    installed = {kind: catalog.installed(kind) for kind in catalog.ALL_KINDS}
    spelling = catalog.spell_out(name or "")
    name = spelling.name if name else None
    if name and (catalog.is_plugin(name) or any(name in each for each in installed.values())):
        name = catalog.load_plugin(name)[0].name
    listing: dict[str, dict[str, Any]] = {
        f"{kind}s": {each: _describe(catalog.find(kind, each)) for each in catalog.names(kind)}
        for kind in catalog.ALL_KINDS
    }
    for kind, plugins in installed.items():
        for each, home in plugins.items():
            summary = f"Installed as {home}; `dumbbell list {each}` describes it."
            listing[f"{kind}s"].setdefault(each, {"summary": summary, "options": {}})
    listing["scenarios"] = {n: read_toml(BUILT_IN / f"{n}.toml") for n in built_in_scenarios()}
    if name and spelling.options:
        algorithm = catalog.choose_either(name).algorithm
        listing[f"{algorithm.kind}s"][algorithm.name] = _describe(algorithm, spelling.values)
        name = algorithm.name
        listing["scenarios"] = {}  # options are given, so a scenario of that name is not meant
    if name is not None:
        _print_one(listing, name, json)
    elif json:
        terminal.print_json(listing)
    else:
        _print_all(listing)


def _describe(algorithm: Algorithm, given: dict[str, Any] | None = None) -> dict[str, Any]:
    defaults = algorithm.options.model_construct().model_dump(mode="json")
    options = {
        key: {"default": defaults.get(key), "description": field.description or ""}
        for key, field in algorithm.options.model_fields.items()
    }
    if given:
        chosen = validate(algorithm.options, given, algorithm.name, Path()).model_dump(mode="json")
        options = {key: option | {"value": chosen.get(key)} for key, option in options.items()}
    return {"summary": algorithm.summary, "options": options}


def _shown(value: Any) -> str:
    return json_text.dumps(value).strip('"').replace("null", "none")


def _print_all(listing: dict[str, dict[str, Any]]) -> None:
    for kind in catalog.ALL_KINDS:
        rows = []
        for name, entry in listing[f"{kind}s"].items():
            options = ", ".join(f"{k}={_shown(v['default'])}" for k, v in entry["options"].items())
            rows.append((name, f"{entry['summary']}\n{options}".strip()))
        terminal.print_table("", [kind, "what it is, and its options"], rows)
    scenarios = [(name, table["description"]) for name, table in listing["scenarios"].items()]
    terminal.print_table("", ["scenario", "what it is"], scenarios)
    print("`dumbbell list NAME` explains the options, or prints the scenario.")


def _print_one(listing: dict[str, dict[str, Any]], name: str, json: bool) -> None:
    entries = {key: entry for section in listing.values() for key, entry in section.items()}
    # "deep-blue" is a scenario and "deep_blue" a queue, so the closest spelling wins.
    spellings = (str.lower, plain_name, lambda text: plain_name(text).replace("_", ""))
    key = next((key for plain in spellings for key in entries if plain(key) == plain(name)), None)
    if key is None:
        raise InputError(unknown("name", name, entries))
    app = listing["apps"].get(key) if key in listing["scenarios"] else None
    if json:
        terminal.print_json(app | {"scenario": entries[key]} if app else entries[key])
    elif key in listing["scenarios"]:
        if app:  # an application shares its scenario's name; comments keep the output a valid file
            print(f"# The application {key}: {app['summary']} Its options, with their defaults:")
            for option, each in app["options"].items():
                print(f"#   {option} = {json_text.dumps(each['default'])}: {each['description']}")
        print((BUILT_IN / f"{key}.toml").read_text(encoding="utf-8"), end="")
    else:
        options = entries[key]["options"]
        columns = ["value"] * any("value" in each for each in options.values()) + ["default"]
        rows = [
            (option, *(_shown(each[column]) for column in columns), each["description"])
            for option, each in options.items()
        ]
        print(f"{key}: {entries[key]['summary']}")
        terminal.print_table("", ["option", *columns, "meaning"], rows)

"""Turn a file, a built-in name or a dict into a `Scenario`, or into a message that says why not."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, get_args

from pydantic import ValidationError

from dumbbell import units
from dumbbell.errors import InputError, unknown
from dumbbell.files import note_input, user_path
from dumbbell.interface import Algorithm, Settings
from dumbbell.interface.options import plain_name
from dumbbell.runtime import catalog
from dumbbell.scenario import overrides
from dumbbell.scenario.choice import expand_choices, not_a_table
from dumbbell.scenario.duration import DefaultDuration
from dumbbell.scenario.model import Scenario

Source: TypeAlias = str | Path | Mapping[str, Any] | Scenario | None
S = TypeVar("S", bound=Settings)

BUILT_IN = Path(__file__).parent / "builtin"
MAX_FILE_BYTES = 50_000_000
MAX_PROBLEMS = 5
MAX_QUOTED = 100  # characters of a faulty line
_BOUNDS = {
    "less_than": "below",
    "less_than_equal": "at most",
    "greater_than": "above",
    "greater_than_equal": "at least",
}


def built_in_scenarios() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def load_scenario(source: Source = None, changes: Mapping[str, Any] | None = None) -> Scenario:
    """`changes` sets dotted keys such as "link.0.loss", or short ones such as "sender"."""
    data: Any = source
    title, folder = "scenario", Path()
    if source is None or isinstance(source, str | Path):
        title = str("default" if source is None else source)
        path = _find(title)
        data, folder = read_toml(path), path.parent
        if folder == BUILT_IN:  # its duration was written for its own link, not for a user's trace
            data["duration"] = DefaultDuration(units.parse_time(data["duration"]))
    elif isinstance(source, Mapping):
        data = dict(source)
    elif not isinstance(source, Scenario):
        raise InputError(f"a scenario is a file, a built-in name or a dict, not {source!r}")
    if not isinstance(changes, Mapping | None) or not all(type(k) is str for k in changes or ()):
        raise InputError(f'changes must be a dict such as {{"rtt": "20ms"}}, not {changes!r}')
    for key in changes or ():
        overrides.check_key(key)
    changed = overrides.apply(data, catalog.resolve_changes(changes or {}))
    keys = set(map(plain_name, changes or ())) - {"seed"}
    if keys and "description" not in keys:  # it described the unchanged scenario
        changed = overrides.apply(changed, {"description": ""})
    return validate(Scenario, changed, title, folder)


def load_algorithm(
    kind: str, given: Any, options: Mapping[str, Any] | None = None
) -> tuple[Algorithm, Settings]:
    """An algorithm and its checked options, for a host that runs without a scenario."""
    choice = catalog.choose(kind, given)
    table = expand_choices({kind: choice, f"{kind}_options": dict(options or {})})
    algorithm = choice.algorithm
    return algorithm, validate(algorithm.options, table[f"{kind}_options"], algorithm.name)


def _find(name: str) -> Path:
    path = user_path(name)
    known = built_in_scenarios()
    built_in = plain_name(name).replace("_", "-")
    if built_in in known and not os.path.isfile(path):
        return BUILT_IN / f"{built_in}.toml"
    if (name and os.path.exists(path)) or path.suffix or len(path.parts) > 1:
        return path
    raise InputError(unknown("scenario", name, known))


def read_toml(path: Path) -> dict[str, Any]:
    note_input(path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)  # a pipe or a device has no size to ask for
        if len(text) <= MAX_FILE_BYTES:
            return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}{_advice(text, error)}") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path} has a number too long, or brackets too deep, to read") from None
    raise InputError(f"{path} is past the limit of {MAX_FILE_BYTES // 10**6} MB")


def _advice(text: str, error: tomllib.TOMLDecodeError) -> str:
    """The faulty line, with invisible characters spelt out, and the likely fix."""
    place = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1 if place else -1][:MAX_QUOTED]
    shown = f", in {line!r}" if line else ""
    if "\\" in line:
        return f"{shown}; put a path with backslashes in single quotes"
    if re.search(r"""=[ \t\[]*[^\s\["'{]""", line):
        return f'{shown}; quantities and names need straight quotes, as in rate = "40Mbps"'
    return shown


def validate(model: type[S], data: Any, title: str, folder: Path = Path()) -> S:
    """Check data against a model. Files that it names are relative to `folder`."""
    try:
        return model.model_validate(data, context={"folder": folder})
    except ValidationError as error:
        causes = (_explain(model, problem) for problem in error.errors()[:MAX_PROBLEMS])
        problems = dict.fromkeys(f"{title}: {cause}" for cause in causes)
        raise InputError("\n".join(problems)) from None


def _tables_at(hint: Any, place: Sequence[str | int]) -> Iterator[type[Settings]]:
    """The kinds of table that a type allows at the end of this path of keys and indices."""
    keys = [step for step in place if isinstance(step, str)]
    if not (isinstance(hint, type) and issubclass(hint, Settings)):
        for part in get_args(hint):  # of a list, a union or an annotation
            yield from _tables_at(part, keys)
    elif not keys:
        yield hint
    else:
        for name, field in hint.model_fields.items():
            if (field.alias or name) == keys[0]:
                yield from _tables_at(field.annotation, keys[1:])


def _explain(model: type[Settings], problem: Any) -> str:
    where = ".".join(map(str, problem["loc"]))
    if problem["type"] == "value_error":
        cause = str(problem["ctx"]["error"])
    elif problem["type"] == "missing":
        cause = "this key is required"
    elif problem["type"] == "list_type" and where in ("link", "flow"):
        cause = f"write [[{where}]], with double brackets"
    elif problem["type"] == "model_type":
        cause = not_a_table(_tables_at(model, problem["loc"]), problem["input"])
    elif problem["type"] in _BOUNDS:
        (bound,) = problem["ctx"].values()
        given = problem["input"]
        cause = f"must be {_BOUNDS[problem['type']]} {units.show_like(bound, given)}, not {given!r}"
    else:
        cause = problem["msg"].replace("Input should", "must").replace("Value should", "must")
        if isinstance(problem["input"], str | int | float):
            cause += f", not {problem['input']!r}"
    return f"{where}: {cause}" if where else cause

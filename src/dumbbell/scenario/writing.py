"""A scenario as a person would write it, with only the keys that say something."""

from typing import Any

import tomli_w

from dumbbell.interface import Settings
from dumbbell.scenario.model import Scenario

ALWAYS_WRITTEN = ("duration", "seed", "sender", "rtt", "buffer")  # even at their default values


def essentials(settings: Settings) -> dict[str, Any]:
    """As in a file, without the keys that have their default values."""
    table: dict[str, Any] = {}
    written = settings.model_dump(mode="json", by_alias=True)
    defaults = type(settings).model_construct()
    for name, declared in type(settings).model_fields.items():
        key, value = declared.alias or name, getattr(settings, name)
        if isinstance(value, Settings):
            if inner := essentials(value):
                table[key] = inner
        elif isinstance(value, list) and value and isinstance(value[0], Settings):
            table[key] = list(map(essentials, value))
        elif name in settings.model_fields_set and written[key] is not None:
            is_default = name not in ALWAYS_WRITTEN and (
                value == getattr(defaults, name, None) or written[key] == declared.default
            )
            table |= {} if is_default else {key: written[key]}
    return table


def toml_bytes(scenario: Scenario) -> bytes:
    return tomli_w.dumps(essentials(scenario)).encode(errors="replace")

"""Fields that name an algorithm and give its options."""

from collections.abc import Iterable
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, ValidationInfo

from dumbbell.errors import InputError
from dumbbell.interface import Algorithm, Application, Queue, Sender, Settings
from dumbbell.interface.options import given_keys, plain_keys
from dumbbell.native.records import layout
from dumbbell.runtime import catalog


def split(given: Any) -> tuple[Any, dict[str, Any], str | None]:
    """An algorithm or its name, then the options and the label that came with it."""
    if isinstance(given, catalog.Choice):
        return given.algorithm, dict(given.options), given.label if given.is_labelled else None
    if isinstance(given, str):
        spelling = catalog.spell_out(given)
        return spelling.name, spelling.values, spelling.label
    return given, {}, None


def expand_choices(table: dict[str, Any]) -> dict[str, Any]:
    """A copy of a table, with each part of "LABEL=NAME:option=value" under its own key."""
    table = plain_keys(table)
    for kind in table.keys() & catalog.ALL_KINDS:
        table[kind], own, label = split(table[kind])
        if label:
            table[f"{kind}_label"] = label
        others = table.get(f"{kind}_options", {})
        if own and isinstance(others, Settings | dict):  # anything else is refused later
            others = given_keys(others)
            for key in own.keys() & others.keys():
                raise InputError(f"{key!r} is given twice, in {kind} and in {kind}_options")
            table[f"{kind}_options"] = others | own
    return table


def _find(value: Any, info: ValidationInfo) -> Algorithm:
    kind = str(info.field_name)
    if isinstance(value, Algorithm):
        return catalog.accept(kind, value)
    if not isinstance(value, str):
        raise InputError(f"expected the name of {catalog.a_kind(kind)}, not {value!r}")
    return catalog.find(kind, value)  # not `resolve`: a name from a file must never load code


def not_a_table(forms: Iterable[type[Settings]], given: Any) -> str:
    """The message for a value that stands where a table of one of these forms belongs."""
    keys = (", ".join(f.alias or name for name, f in form.model_fields.items()) for form in forms)
    listed = "; or else ".join(filter(None, keys))
    return f"must be a table, not {given!r}" + (f"; its keys are {listed}" if listed else "")


def _options(value: Any, info: ValidationInfo) -> Any:
    algorithm = info.data.get(str(info.field_name).removesuffix("_options"))
    if algorithm is None:  # its name was refused, and that is the error to report
        return value
    if not isinstance(value, dict | Settings):
        raise InputError(not_a_table([algorithm.options], value))
    options = algorithm.options.model_validate(value, context=info.context)
    try:  # the state can be laid out only now, since options give its arrays their lengths
        layout(algorithm.state, options)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"the state of the {algorithm.kind} {algorithm.name!r}: {error}") from None
    return options


_BY_NAME = PlainSerializer(lambda algorithm: algorithm.name)
EXPANDED = BeforeValidator(
    lambda table: expand_choices(table) if isinstance(table, dict) else table
)
SenderChoice: TypeAlias = Annotated[Sender, PlainValidator(_find), _BY_NAME]
QueueChoice: TypeAlias = Annotated[Queue, PlainValidator(_find), _BY_NAME]
AppChoice: TypeAlias = Annotated[Application, PlainValidator(_find), _BY_NAME]
Options: TypeAlias = Annotated[
    Settings, PlainValidator(_options), PlainSerializer(lambda o: o.model_dump(mode="json"))
]


def default(value: Any, description: str) -> Any:
    """A default written as a user would write it."""
    return Field(default=value, validate_default=True, description=description)

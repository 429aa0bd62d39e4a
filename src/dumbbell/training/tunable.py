"""An option of a sender or queue, and the bounds between which `--tune` searches it."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationError

from dumbbell.errors import InputError, unknown
from dumbbell.experiments.choices import listed, require_distinct, split_list
from dumbbell.interface import Algorithm
from dumbbell.interface.options import parse_value, plain_name
from dumbbell.units import Parsed, is_percentage, parse_share, rounded

DIGITS = 3  # significant digits of a value, so that what is printed is exactly what was run


@dataclass(frozen=True)
class Tunable:
    """The search sees a place from 0 to 1, on a log scale if both bounds are above 0."""

    name: str
    low: float  # in seconds, bytes or bits per second, if it has a unit
    high: float
    kind: type  # float, int or bool
    adapter: TypeAdapter[Any]

    @classmethod
    def of(cls, algorithm: Algorithm, name: str, bounds: Any) -> "Tunable":
        """`bounds` is "LOW:HIGH" or a pair."""
        fields = {
            field.alias or key: field for key, field in algorithm.options.model_fields.items()
        }
        if name not in fields:
            if not fields:
                raise InputError(f"tune: {algorithm.name} has no options")
            raise InputError(f"tune: {algorithm.name}: {unknown('option', name, fields)}")
        pair = list(map(parse_value, bounds.split(":"))) if isinstance(bounds, str) else bounds
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise InputError(f"tune: {name} needs two bounds, as {name}=LOW:HIGH, not {bounds!r}")
        annotated: Any = Annotated[fields[name].annotation, fields[name]]
        adapter: TypeAdapter[Any] = TypeAdapter(annotated)
        try:
            given = (parse_share(bound) if is_percentage(bound) else bound for bound in pair)
            low, high = map(adapter.validate_python, given)
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise InputError(f"tune: a bound of {name}: {cause}") from None
        except InputError as error:
            raise InputError(f"tune: a bound of {name}: {error}") from None
        if not all(
            isinstance(bound, int | float) and math.isfinite(bound) for bound in (low, high)
        ):
            raise InputError(f"tune: {name} must be a finite number, a quantity or a switch")
        if low >= high:
            raise InputError(f"tune: the first bound of {name} must be below the second")
        return cls(name, low, high, type(low) if isinstance(low, int) else float, adapter)

    def at(self, place: float) -> Any:
        """The value at a place from 0 to 1, as a user would write it."""
        low, high = self._ends
        value = low * (high / low) ** place if self.low > 0 else low + (high - low) * place
        if self.kind is not float:
            return self.kind(min(max(round(value), self.low), self.high))
        narrowness = int(math.log10(max(abs(low), abs(high)) / (high - low)))
        value = min(max(rounded(value, DIGITS + narrowness), low), high)
        written = self.adapter.dump_python(Parsed(value))
        return written if isinstance(written, str) else float(written)

    @property
    def _ends(self) -> tuple[float, float]:
        """Half a step further out for whole numbers, so that the bounds are tried as often."""
        margin = 0.0 if self.kind is float else 0.5
        return self.low - margin, self.high + margin


def bounds_by_name(given: Mapping[str, Any] | str | Iterable[str]) -> dict[str, Any]:
    """From a dict, or from text such as "target=1ms:20ms,interval=20ms:200ms"."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        texts = (text for each in listed(given) for text in split_list(str(each)))
        pairs = [text.partition("=")[::2] for text in texts]
    if not pairs and not isinstance(given, Mapping):  # a stored recipe with no tuning has {}
        raise InputError("tune: name an option and its bounds, as in delta=0.05:2")
    require_distinct("tune", [plain_name(name) for name, _ in pairs])
    return {plain_name(name): bounds for name, bounds in pairs}

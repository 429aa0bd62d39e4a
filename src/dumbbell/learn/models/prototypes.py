"""A table of prototypes: Kanerva coding with graded membership.

A prototype is a pair of conditions, each on one signal. A condition holds fully at its centre, and
not at all beyond its radius. The prototype's membership is the product of the two, and each output
is the sum of the prototypes' steps, weighted by membership. Prototypes that each looked at every
signal, as the QTCP paper's do, would leave most states near to none of them.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from dumbbell.interface import Floats, Tables
from dumbbell.learn.parts import MAX_WEIGHT, Function, Model

MIN_RADIUS = 0.01
USUAL_SPREAD = 0.4  # of a trial step in training


class Condition(NamedTuple):
    signal: str
    centre: float
    radius: float


class Prototype(NamedTuple):
    conditions: tuple[Condition, ...]  # up to two
    spread: Mapping[str, float]  # for each output that it may move, the size of a trial step


class Weights(NamedTuple):
    """The first three have a row for each of the two conditions. Arithmetic is in 32 bits."""

    signals: NDArray[np.uint8]
    centres: NDArray[np.float32]
    slopes: NDArray[np.float32]  # 1 / radius
    has_second_conditions: bool  # other than ones that always hold
    readout: NDArray[np.float32]  # the steps
    evaluate: Function


def grade(w: Weights, inputs: Floats, condition: int, i: int) -> np.float32:
    distance = abs(np.float32(inputs[w.signals[condition, i]]) - w.centres[condition, i])
    return np.float32(max(np.float32(1.0) - distance * w.slopes[condition, i], np.float32(0.0)))


def evaluate(w: Weights, steps: Any, inputs: Floats, membership: Floats, outputs: Floats) -> None:
    for i in range(len(membership)):
        membership[i] = grade(w, inputs, 0, i)
    if w.has_second_conditions:
        for i in range(len(membership)):
            membership[i] = np.float32(membership[i]) * grade(w, inputs, 1, i)
    for k in range(len(outputs)):
        outputs[k] = 0.0
    for i in range(len(membership)):
        weight = np.float32(membership[i])
        for k in range(len(outputs)):
            outputs[k] = np.float32(outputs[k]) + weight * np.float32(steps[i, k])


class PrototypeTable(Model):
    """Its tables are `signals`, `centres`, `radii` and `steps`, with a row for each prototype.

    A designed prototype is left out if one of its signals is. With `cover_all_signals`, a
    signal that no prototype reads gets three of its own, at -1, 0 and 1.
    """

    name = "prototype_table"

    designed: Any = Field(default=(), exclude=True, description="`Prototype` objects.")
    cover_all_signals: bool = Field(default=True, exclude=True)
    count: int | None = Field(
        default=None, ge=1, le=100_000, description="Repeat or cut them to this."
    )

    def header(self, tables: Tables) -> dict[str, Any]:
        return {"name": self.name, "count": len(tables["steps"])}

    def untrained(self, signals: Sequence[str], outputs: Sequence[str]) -> tuple[Tables, Tables]:
        chosen = [p for p in self.designed if all(c.signal in signals for c in p.conditions)]
        read = {condition.signal for p in chosen for condition in p.conditions}
        unread = [name for name in signals if name not in read and self.cover_all_signals]
        chosen += [Prototype((Condition(s, x, 1),), {}) for s in unread for x in (-1, 0, 1)]
        chosen = [chosen[i % len(chosen)] for i in range(self.count or len(chosen))]
        always = Condition("zero", 0, 1) if "zero" in signals else Condition(signals[0], 0, 1e12)
        pairs = [(*p.conditions, always, always)[:2] for p in chosen]
        tables = {
            "signals": np.array([[signals.index(c.signal) for c in pair] for pair in pairs]),
            "centres": np.array([[c.centre for c in pair] for pair in pairs], float),
            "radii": np.array([[c.radius for c in pair] for pair in pairs], float),
            "steps": np.zeros((len(chosen), len(outputs))),
        }
        spread = np.array([[p.spread.get(name, 0.0) for name in outputs] for p in chosen])
        spread[~spread.any(axis=1)] = USUAL_SPREAD
        return tables, {"steps": spread}

    def weights(self, tables: Tables, signals: Sequence[str]) -> Weights:
        centres, radii, steps = (
            np.clip(tables[name].astype(float), -MAX_WEIGHT, MAX_WEIGHT)
            for name in ("centres", "radii", "steps")
        )
        indices = np.clip(tables["signals"].astype(float), 0, len(signals) - 1).astype(np.uint8)
        slopes = 1 / np.maximum(radii, MIN_RADIUS)
        centres, slopes, steps = (table.astype(np.float32) for table in (centres, slopes, steps))
        has_second = any(signals[i] != "zero" for i in indices[:, 1]) or bool(centres[:, 1].any())
        return Weights(indices.T, centres.T, slopes.T, has_second, steps, evaluate)

    def with_readout(self, tables: Tables, readout: Floats) -> Tables:
        return tables | {"steps": readout}

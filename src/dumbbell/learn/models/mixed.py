"""A neural network that estimates what a flow cannot measure, in front of a prototype table.

The network's outputs are estimates, such as how far the window is from the ideal one. A simulator
knows their true values, so the network is fitted to those by regression. The table reads the
estimates as further signals, and its steps are searched on the score, like any table's.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from dumbbell.interface import Floats, Tables
from dumbbell.learn.models import prototypes
from dumbbell.learn.models.prototypes import PrototypeTable
from dumbbell.learn.parts import MAX_WEIGHT, Function, Model

LAYERS = ("estimator_0", "estimator_1", "estimator_2")
MAX_ESTIMATE = 3.0
Four = tuple[float, float, float, float]
Size = Annotated[int, Field(ge=1, le=256)]


class Weights(NamedTuple):
    """The units are the prototypes, the signals, the estimates, then the two hidden layers.

    A layer has a row of biases, then a row for each of its inputs.
    """

    first: Floats
    second: Floats
    last: Floats
    first_size: int  # as variables, since LLVM would unroll a constant loop and not vectorise it
    second_size: int
    table: prototypes.Weights
    readout: Any  # the table's steps, with rows of zeros for the other units
    evaluate: Function


def four(inputs: Floats, i: int) -> Four:
    return inputs[i], inputs[i + 1], inputs[i + 2], inputs[i + 3]


def weighed(x: Four, layer: Floats, i: int, j: int) -> float:
    """What four inputs, from number `i` on, add to unit `j`."""
    pair = x[0] * layer[i + 1, j] + x[1] * layer[i + 2, j]
    return float(pair + (x[2] * layer[i + 3, j] + x[3] * layer[i + 4, j]))


def dense(layer: Floats, size: int, inputs: Floats, out: Floats, low: float, high: float) -> None:
    """Sixteen inputs are taken at a time, which spares most of the loads and stores of `out`."""
    count = len(layer) - 1
    for j in range(size):
        out[j] = layer[0, j]
    for i in range(0, count - 15, 16):
        a, b, c, d = four(inputs, i), four(inputs, i + 4), four(inputs, i + 8), four(inputs, i + 12)
        for j in range(size):
            total = out[j] + weighed(a, layer, i, j) + weighed(b, layer, i + 4, j)
            out[j] = total + weighed(c, layer, i + 8, j) + weighed(d, layer, i + 12, j)
    for i in range(count & ~15, count - 3, 4):
        a = four(inputs, i)
        for j in range(size):
            out[j] += weighed(a, layer, i, j)
    i, rest = count & ~3, count & 3  # the last pass takes the up to three inputs that are left
    x, y, z = inputs[min(i, count - 1)], inputs[min(i + 1, count - 1)], inputs[count - 1]
    for j in range(size):
        total = out[j]
        total += x * layer[i + 1, j] if rest > 0 else 0.0
        total += y * layer[i + 2, j] if rest > 1 else 0.0
        total += z * layer[i + 3, j] if rest > 2 else 0.0
        out[j] = min(max(total, low), high)


def evaluate(w: Weights, steps: Any, inputs: Floats, units: Floats, outputs: Floats) -> None:
    signals, count = len(w.table.readout), w.last.shape[1]
    estimates = signals + len(inputs)
    first = estimates + count
    second = first + w.first.shape[1]
    for i in range(len(inputs)):
        units[signals + i] = inputs[i]
    dense(w.first, w.first_size, inputs, units[first:], 0.0, math.inf)
    dense(w.second, w.second_size, units[first:], units[second:], 0.0, math.inf)
    dense(w.last, count, units[second:], units[estimates:], -MAX_ESTIMATE, MAX_ESTIMATE)
    gains = len(outputs) - count
    prototypes.evaluate(w.table, steps, units[signals:], units[:signals], outputs[:gains])
    for k in range(count):
        outputs[gains + k] = units[estimates + k]


class EstimatorAndTable(Model):
    """The action's last `estimates` outputs come from the network, and the rest from the table."""

    name = "estimator_and_table"

    table: PrototypeTable = PrototypeTable()
    hidden: tuple[Size, Size] = Field(default=(32, 16), description="Rectified linear units.")
    estimates: int = Field(default=1, ge=1, le=8)

    def header(self, tables: Tables) -> dict[str, Any]:
        return super().header(tables) | {"table": {"count": len(tables["steps"])}}

    def untrained(self, signals: Sequence[str], outputs: Sequence[str]) -> tuple[Tables, Tables]:
        """Until it has been fitted, the network estimates zeros."""
        gains, estimates = outputs[: -self.estimates], outputs[-self.estimates :]
        tables, spread = self.table.untrained([*signals, *estimates], gains)
        sizes = itertools.pairwise((len(signals), *self.hidden, self.estimates))
        for name, (before, size) in zip(LAYERS, sizes, strict=True):
            tables[name] = np.zeros((before + 1, size))
        return tables, spread

    def weights(self, tables: Tables, signals: Sequence[str]) -> Weights:
        table = self.table.weights(tables, [*signals, *[""] * self.estimates])
        first, second, last = (np.clip(tables[n], -MAX_WEIGHT, MAX_WEIGHT) * 1.0 for n in LAYERS)
        others = len(signals) + self.estimates + sum(self.hidden)
        return Weights(
            first,
            second,
            last,
            *self.hidden,
            table,
            np.pad(table.readout, ((0, others), (0, 0))),
            evaluate,
        )

    def with_readout(self, tables: Tables, readout: Floats) -> Tables:
        return self.table.with_readout(tables, readout[: len(tables["steps"])])

"""Triangular fuzzy sets, and a rule base with a rule for each combination of three inputs' terms.

Neighbouring triangles cross at one half and a rule's truth is the product of its grades, so the
truths always add up to 1 and at most eight rules fire.
"""

import itertools
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from dumbbell.interface import Floats, Ints, Record, Shape, Tables
from dumbbell.learn.parts import Function, Model

TERMS = ("low", "medium", "high")
RULE_TERMS = tuple(itertools.product(TERMS, repeat=3))  # by rule; the last input changes fastest
RULES = len(RULE_TERMS)
FIRING = 8


class Firing(Record):
    """The rules that an input fires. Rule `rule(firing, k)` has the truth `truth[k]`."""

    first: int
    truth: Annotated[Floats, Shape(FIRING)]


def fuzzify(value: float, terms: int) -> tuple[int, float]:
    """Place a value among `terms` triangles whose peaks are spread evenly from 0 to 1.

    Returns the lower of the two terms that hold it and the grade of the upper one; the lower one
    has the rest. Beyond either end the outer term holds it fully.
    """
    position = min(max(value, 0.0), 1.0) * (terms - 1)
    lower = min(int(position), terms - 2)
    return lower, position - lower


def locate(x: float, y: float, z: float) -> tuple[int, float, float, float]:
    """The first rule that three inputs fire, and the grade of each input's upper term."""
    i, a = fuzzify(x, 3)
    j, b = fuzzify(y, 3)
    k, c = fuzzify(z, 3)
    return 9 * i + 3 * j + k, a, b, c


def corner(first: int, n: int) -> int:
    """The nth firing rule. The mask only tells the compiler that the index is not negative."""
    return (first & 15) + 9 * (n >> 2) + 3 * (n >> 1 & 1) + (n & 1)


def corner_truth(n: int, a: float, b: float, c: float) -> float:
    return (a if n & 4 else 1 - a) * (b if n & 2 else 1 - b) * (c if n & 1 else 1 - c)


def fire(firing: Firing, x: float, y: float, z: float) -> None:
    """Evaluate the rules for three inputs, each scaled so that 0 is low and 1 is high."""
    firing.first, a, b, c = locate(x, y, z)
    for n in range(FIRING):
        firing.truth[n] = corner_truth(n, a, b, c)


def rule(firing: Firing, k: int) -> int:
    return corner(firing.first, k)


class Weights(NamedTuple):
    banks: Ints  # the positions of each bank's three signals
    readout: Floats  # the rules' steps, bank after bank
    evaluate: Function


def evaluate(w: Weights, steps: Any, inputs: Floats, truths: Floats, outputs: Floats) -> None:
    truths[:] = 0.0
    outputs[:] = 0.0
    for bank in range(len(w.banks)):
        x, y, z = inputs[w.banks[bank, 0]], inputs[w.banks[bank, 1]], inputs[w.banks[bank, 2]]
        first, a, b, c = locate(x, y, z)
        for n in range(FIRING):
            truths[bank * RULES + corner(first, n)] = corner_truth(n, a, b, c)
        for k in range(len(outputs)):
            total = 0.0
            for n in range(FIRING):  # the truths are still in registers, so none is read back
                total += corner_truth(n, a, b, c) * steps[bank * RULES + corner(first, n), k]
            outputs[k] += total


class FuzzyRules(Model):
    """Banks of 27 rules. An output is the sum of every rule's step, weighted by its truth.

    A rule's step is its entry in the table `steps`, plus an entry in `terms` for each of its three
    terms. Other rules share those, so in training a rule that seldom fires follows its neighbours.
    With several outputs, each table holds the banks of the first, then those of the next.
    """

    name = "fuzzy_rules"

    banks: tuple[tuple[str, str, str], ...] = Field(
        default=(),
        description="Each bank's signals. Signals in no bank form further banks, in threes.",
    )

    def arranged(self, signals: Sequence[str]) -> list[Sequence[str]]:
        banks: list[Sequence[str]] = [bank for bank in self.banks if set(bank) <= set(signals)]
        rest = [name for name in signals if not any(name in bank for bank in banks)]
        filled = [*rest, *signals, *signals]
        return banks + [filled[first : first + 3] for first in range(0, len(rest), 3)]

    def untrained(self, signals: Sequence[str], outputs: Sequence[str]) -> tuple[Tables, Tables]:
        count = len(self.arranged(signals)) * len(outputs)
        tables = {"steps": np.zeros((count, RULES)), "terms": np.zeros((count, 3, len(TERMS)))}
        return tables, {"steps": np.array(0.2), "terms": np.array(0.4)}

    def weights(self, tables: Tables, signals: Sequence[str]) -> Weights:
        banks = np.array([list(map(signals.index, bank)) for bank in self.arranged(signals)])
        x, y, z = tables["terms"].astype(float).swapaxes(0, 1)
        shared = x[:, :, None, None] + y[:, None, :, None] + z[:, None, None, :]
        steps = tables["steps"] + shared.reshape(-1, RULES)
        return Weights(banks, steps.reshape(-1, len(banks) * RULES).T, evaluate)

    def with_readout(self, tables: Tables, readout: Floats) -> Tables:
        terms = np.zeros(tables["terms"].shape)
        return tables | {"steps": readout.T.reshape(-1, RULES), "terms": terms}

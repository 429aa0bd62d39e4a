"""A remembered fingerprint follows every change that a fresh one would see."""

import types

import numpy as np
import pytest

from dumbbell.native import sources

PROGRAM = """
LIMIT, TABLE, STEPS, BOX = 1, np.zeros(2), [1, 2], {"a": 1}

def helper(x=1, *, y=2):
    return x + y + LIMIT + other.SCALE

def make(offset):
    def hook():
        return abs(helper()) + TABLE[0] + STEPS[0] + BOX["a"] + offset
    return hook

hook = make(1)
"""
CHANGES = [
    "LIMIT = 2",
    "LIMIT = 1.0",
    "TABLE[1] = 1",
    "TABLE = np.zeros(3)",
    "STEPS.append(3)",
    "STEPS[0] = 5",
    "BOX['a'] = 2",
    "other.SCALE = 2",
    "def helper(): return 0",
    "def abs(x): return x",
    "helper.__code__ = (lambda x, *, y: 0).__code__",
    "helper.__defaults__ = (5,)",
    "helper.__kwdefaults__['y'] = 5",
    "hook.__closure__[0].cell_contents = 2",
]


@pytest.mark.parametrize("change", CHANGES)
def test_each_kind_of_change_is_noticed(change):
    other = types.ModuleType("other")
    other.SCALE = 1
    space = {"__name__": "notebook", "np": np, "other": other}
    exec(PROGRAM, space)
    roots = (space["hook"],)
    before = sources.current_fingerprint(roots)
    assert sources.current_fingerprint(roots) == before
    exec(change, space)
    assert before != sources.current_fingerprint(roots) == sources.fingerprint(roots)

"""The short route through Numba gives the answers that its usual route and plain Python give."""

import math
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dumbbell.native import loader
from dumbbell.native.entry import Entry
from dumbbell.native.primitives import choose, likely, rarely, unlikely
from dumbbell.native.records import Floats, Record, Shape, address_of, layout, new


class Sample(Record):
    x: float
    y: float
    is_odd: bool
    results: Annotated[Floats, Shape(5)]


class Other(Record):
    is_odd: bool


def scaled(x, by=3, *rest):
    return x * by + len(rest)


@rarely
def ordered(x, y):
    return min(x, y), max(x, y, 0)


def work(s):
    s.results[0], s.results[1] = ordered(s.x, s.y)
    s.results[2] = scaled(s.x) + scaled(s.y, by=s.x) + scaled(2, 2, s.x, s.y)
    s.results[3] = choose(s.x < s.y, abs(s.x) ** 2, 1) + likely(s.x) + 2 * unlikely(s.y > 0)
    s.y = s.results[3]
    s.results[-1] = s.y + s.results[3]


numbers = st.integers(-4000, 4000).map(lambda n: n / 8) | st.sampled_from([math.nan, math.inf])


@pytest.mark.filterwarnings("ignore:invalid value")
@given(numbers, numbers)
def test_both_routes_agree_with_python(x, y):
    entries = {"work": Entry(work, (layout(Sample),))}
    expected = new(Sample, x=x, y=y)
    work(expected)
    for checked in (False, True):
        sample = new(Sample, x=x, y=y)
        loader.load("test", entries, checked=checked).function("work")(address_of(sample))
        assert repr(sample.results.tolist()) == repr(expected.results.tolist())


def cannot_be_compiled():
    return open("file")


def branch(s):
    if s.is_odd and s.x > 0.0:
        return cannot_be_compiled()
    return 7


def test_what_a_fixed_flag_rules_out_is_never_compiled():
    entries = {"branch": Entry(branch, (layout(Sample),), int)}
    library = loader.load("test", entries, fixed={(Sample, "is_odd"): False})
    sample = new(Sample, x=1.0)
    assert library.function("branch")(address_of(sample)) == 7
    with pytest.raises(Exception, match="open"):
        loader.load("test", entries, fixed={(Sample, "is_odd"): True})


def test_a_fixed_flag_is_not_taken_for_another_records():
    entries = {"branch": Entry(branch, (layout(Sample),), int)}
    with pytest.raises(TypeError, match="another record's 'is_odd'"):
        loader.load("test", entries, fixed={(Other, "is_odd"): False})

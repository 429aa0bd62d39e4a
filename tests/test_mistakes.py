"""Wrong arguments from Python and near misses at the command line."""

import json

import pytest

import dumbbell
from dumbbell.cli import execute
from dumbbell.scenario.ranges import load_ranges
from dumbbell.units import parse_frequency, parse_time

ONE = {"sender": "cubic"}


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        ("run", {"scenario": 3}, "a scenario is a file, a built-in name or a dict"),
        ("compare", {"sender": "qtcp:control"}, "no module named 'qtcp'.*OPTION=VALUE"),
        ("compare", ONE | {"seeds": "3"}, "seeds must be a whole number"),
        ("compare", ONE | {"seed": 2**63 - 1}, "the last seed"),
        ("compare", ONE | {"jobs": "2"}, "jobs must be a whole number"),
        ("compare", ONE | {"jobs": 1.5}, "jobs must be a whole number"),
        ("compare", ONE | {"buffer": "1e12p"}, "past the limit"),
        ("arena", {"traces": 3}, "a folder of traces or a trace file"),
        ("reproduce", {"paper": 3}, "unknown paper 3"),
        ("reproduce", {"paper": "qtcp", "seeds": "3"}, "seeds must be a whole number"),
        ("reproduce", {"paper": "qtcp", "figures": "pdf"}, "needs --out"),
        ("reproduce", {"paper": "qtcp", "figures": "jpg", "out": "x"}, "format of figures"),
        ("run", {"link.0.reorder": "1%"}, "reorder: must be a table, not '1%'; .* are share, by$"),
        ("run", {"link.0.burst_loss": 3}, "its keys are every, for, loss; or else enter, leave"),
        ("run", {"link.0.schedule": [3]}, "schedule.0: .* its keys are rate, for, up_to"),
        ("run", {"queue": "codel", "queue_options": 3}, "its keys are target, interval"),
        ("shape", {"interface": "wan", "rate": "1Mbps", "overhead": "38"}, "^overhead: "),
        ("shape", {"interface": "wan", "rate": "1Mbps", "buffer": "10"}, "^buffer: "),
        ("shape", {"interface": "wan", "rate": "1"}, "^rate: "),
        ("emulate", {"tolerance": -1}, "tolerance: .* is negative"),
        ("emulate", {"tolerance": "2"}, "tolerance: .* has no unit"),
    ],
)
def test_a_wrong_argument_is_refused_before_any_work(function, arguments, cause):
    with pytest.raises(dumbbell.InputError, match=cause):
        getattr(dumbbell, function)(**arguments)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("New Reno", "newreno"), ("Parking Lot", "parking-lot"), ("DEEP-BLUE", "deep-blue")],
)
def test_list_forgives_what_the_other_commands_do(typed, meant, capsys):
    assert execute(["list", typed, "--json"]) == execute(["list", meant, "--json"]) == 0
    first, second = map(json.loads, capsys.readouterr().out.splitlines())
    assert first == second


def test_fit_says_what_to_do_with_a_scenario(capsys):
    assert execute(["fit", "path.toml"]) == 2
    assert "`dumbbell fit capture.pcap --out path.toml`" in capsys.readouterr().err


def test_help_is_also_a_word(capsys):
    assert execute(["help", "sweep"]) == 0
    assert "--vary" in capsys.readouterr().out


def test_units_may_be_spelt_out():
    assert [parse_time(t) for t in ("2 mins", "1 Hour", "5 milliseconds")] == [120, 3600, 0.005]
    assert [parse_frequency(t) for t in ("2 / S", "2 hz", "120/minute")] == [2, 2, 2]


def test_a_part_of_a_mix_overrides_a_key_however_it_is_spelt():
    assert load_ranges({"rtt": "10ms", "mix": [{"RTT": "20ms"}]}).mix[0].rtt == (0.02, 0.02)


def test_an_empty_file_of_ranges_is_not_taken_for_the_defaults(tmp_path):
    (tmp_path / "ranges.toml").touch()
    with pytest.raises(dumbbell.InputError, match="is empty"):
        load_ranges(tmp_path / "ranges.toml")

"""The search finds what is there, nothing that is not, and the same each time."""

import json
import tomllib
from pathlib import Path
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dumbbell
from dumbbell.adversary import run
from dumbbell.adversary.contest import Referee
from dumbbell.adversary.space import Candidate, Region, load_space
from dumbbell.cli import execute
from dumbbell.errors import InputError
from dumbbell.interface import Record, Settings
from dumbbell.report.style import Chart
from dumbbell.scenario.writing import toml_bytes

SMALL = {"duration": "6s", "warmup": "2s", "rate": ["4Mbps", "8Mbps"], "flows": 1}
FEATURES = SMALL | {
    "rtt": ["40ms", "80ms"],
    "buffer": "0.5bdp",
    "feature": {"loss": {"loss": ["3%", "5%"]}, "slight jitter": {"jitter": ["1us", "2us"]}},
}
QUICK = {"sender": "newreno", "against": "bbr", "budget": 3e6, "jobs": 1}
SPACES = {kind: load_space(kind, None, {}) for kind in ("sender", "queue")}


@dumbbell.sender
class stalls_in_a_band:
    class Options(Settings):
        low: float = 0.0
        high: float = 0.0

    class State(Record):
        pass

    def on_ack(o, s, c, ack):
        c.cwnd = (2 if o.low < c.min_rtt < o.high else 30) * c.mss


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    monkeypatch.setattr(Chart, "inline", lambda *_: "<svg></svg>")


@pytest.mark.parametrize(("seed", "low"), [(1, 0.023), (2, 0.052)])
@pytest.mark.slow
def test_a_flaw_in_a_narrow_band_is_found_and_named(seed, low):
    flawed = stalls_in_a_band, {"low": low, "high": 1.05 * low}
    first, *_ = dumbbell.worst(SMALL, flawed, None, stalls_in_a_band, budget=2e7, seed=seed, jobs=1)
    assert low - 0.004 < first.scenario.flow[0].rtt < 1.05 * low  # samples include sending time
    assert "rtt" in first.matters
    assert first.gap > 1


@pytest.mark.parametrize("subject", [{"sender": "cubic"}, {"queue": "pie"}])
def test_there_is_no_gap_to_oneself(subject):
    assert dumbbell.worst(**subject, against=[*subject.values()], budget=3e6, jobs=1) == []


def test_a_find_keeps_only_the_feature_that_causes_it():
    finds = dumbbell.worst(FEATURES, **QUICK)
    assert list(finds[0].features) == ["loss"]
    assert finds[0].scenario.link[0].jitter == 0
    assert "loss" in finds[0].sentence
    assert [find for find in finds[1:] if "loss" in find.features] == []


def test_the_saved_file_gives_the_reported_gap(tmp_path):
    find, *_ = dumbbell.worst(FEATURES, **QUICK, out=tmp_path)
    assert find.file == tmp_path / "worst" / "1.toml"
    table = dumbbell.compare(find.file, sender="newreno,bbr", seeds=find.seeds, jobs=1)
    regrets = dict(zip(table["sender"], table["regret"], strict=True))
    assert regrets["newreno"] - regrets["bbr"] == pytest.approx(find.gap)
    assert dumbbell.run(tmp_path / "rival" / "1.toml").regret == find.rival_run.regret
    with pytest.raises(InputError, match="is an input"):
        dumbbell.worst(find.file, **QUICK, out=tmp_path, overwrite=True)


def test_an_objective_sets_the_unit_and_direction_of_the_gap():
    find, *_ = dumbbell.worst(FEATURES, **QUICK, objective="max:goodput_mbps")
    own, rival = (
        fmean(dumbbell.run(find.scenario, sender=s, seed=seed).goodput_mbps for seed in find.seeds)
        for s in ("newreno", "bbr")
    )
    assert find.gap == pytest.approx(rival - own)
    assert find.gap > 1


def test_a_transfer_that_never_finishes_counts_as_the_whole_run():
    scenario = {"duration": "3s", "link": [{"rate": "8Mbps"}], "flow": [{"size": "1MB"}]}
    stalled = stalls_in_a_band, {"high": 1.0}
    (find,) = dumbbell.worst(scenario, stalled, against="cubic", budget=1e5, jobs=1)
    assert find.scores[0] == 3
    assert find.gap == pytest.approx(3 - find.scores[1])


def test_an_application_is_judged_by_its_own_figure_and_never_paused():
    contest = run.plan_contest(None, "cubic", None, None, None, {"app": "web"})
    assert contest.objective.field == "app.delay_p95_ms"
    assert Region(0, ("jitter",)) in contest.space.regions
    assert Region(0, ("pauses",)) not in contest.space.regions


def test_competitors_keep_their_sender():
    find, *_ = dumbbell.worst(FEATURES | {"competitor": "vegas"}, **QUICK)
    assert [flow.sender.name for flow in find.scenario.flow] == ["newreno", "vegas"]
    assert [flow.sender.name for flow in find.rival_run.scenario.flow] == ["bbr", "vegas"]


def test_rivals_are_not_run_where_no_gap_could_pass_the_bar():
    contest = run.plan_contest(SMALL, "newreno", None, None, None, {})
    candidate = Candidate(Region(0, ()), dict.fromkeys(contest.space.coordinates(), 0.5), 1)
    spared, thorough = Referee(contest), Referee(contest)
    assert spared.gap(candidate, [1], bar=5.0).size < thorough.gap(candidate, [1]).size < 5
    assert spared.packets < thorough.packets / 2


def test_an_interrupted_search_resumes_to_the_same_finds(tmp_path, monkeypatch):
    runs, real = [], Referee.run

    def counted(*arguments, **keywords):
        runs.append(None)
        if len(runs) == stop_at:
            raise KeyboardInterrupt
        return real(*arguments, **keywords)

    monkeypatch.setattr(Referee, "run", counted)
    stop_at = 0
    expected = [find.sentence for find in dumbbell.worst(FEATURES, **QUICK)]
    whole, stop_at = len(runs), 2 * len(runs) - 3
    with pytest.raises(KeyboardInterrupt):
        dumbbell.worst(FEATURES, **QUICK, out=tmp_path)
    assert [find.sentence for find in dumbbell.worst(FEATURES, **QUICK, out=tmp_path)] == expected
    assert len(runs) - stop_at < 0.7 * whole
    with pytest.raises(InputError, match="--overwrite"):
        dumbbell.worst(FEATURES, **QUICK, out=tmp_path)
    dumbbell.worst(FEATURES, **QUICK | {"against": "newreno"}, out=tmp_path, overwrite=True)
    assert not (tmp_path / "worst").exists()


def test_the_command_prints_the_files_worst_first(tmp_path, capsys):
    line = f"worst --sender vegas --budget 5e6 --jobs 1 --json --out {tmp_path}"
    assert execute(line.split()) == 0
    finds = json.loads(capsys.readouterr().out)["worst"]
    assert [Path(find["scenario"]).name for find in finds][:1] == ["1.toml"]
    assert [find["gap"] for find in finds] == sorted((find["gap"] for find in finds), reverse=True)
    assert {find["best"] for find in finds} <= {"cubic", "bbr3", "copa"}


@settings(max_examples=60)
@given(st.sampled_from(list(SPACES)), st.randoms(use_true_random=True))
def test_every_default_network_reads_back_from_its_file(kind, random):
    space = SPACES[kind]
    vector = {name: random.choice([0, 1, random.random()]) for name in space.coordinates()}
    candidate = Candidate(random.choice(list(space.regions)), vector, 7)
    if network := space.network(candidate):
        scenario = network.scenario
        read = dumbbell.load_scenario(tomllib.loads(toml_bytes(scenario).decode()))
        assert read.to_dict() == scenario.to_dict()
        assert scenario.duration >= space.rules.round_trips * min(f.rtt for f in scenario.flow)
    for feature in candidate.region.features:
        assert all(space.value(candidate, key) for key in space.keys[feature])


def test_a_fixed_key_removes_the_features_that_set_it():
    space = load_space("sender", FEATURES, {"loss": 0})
    assert [region.features for region in space.regions] == [(), ("slight jitter",)]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"sender": None}, "one of --sender and --queue"),
        ({"sender": "cubic,bbr"}, "name one sender"),
        ({"against": "cubic:betta=1"}, "cubic:betta=1: .*beta"),
        ({"budget": float("nan")}, "budget must be"),
        ({"objective": "regert"}, "did you mean 'regret'"),
        ({"objective": "app.delay_p95_ms"}, "no network"),
        ({"objective": "drop_fraction[up]", "budget": 1e5}, "no network"),
        ({"ranges": SMALL | {"search": {"least_share": "1Gbps"}}}, "no network"),
        ({"ranges": SMALL | {"feature": {"mine": {"jiter": "1ms"}}}}, "feature.mine.*jitter"),
        ({"ranges": FEATURES | {"mix": [{}, {}]}}, "not a mix"),
    ],
)
def test_bad_input_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        dumbbell.worst(**{"ranges": SMALL} | QUICK | {"budget": 1e6} | given)

"""`arena --evaluate`."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dumbbell
from dumbbell import InputError
from dumbbell.cli import execute
from dumbbell.evaluation import run as evaluation
from dumbbell.evaluation.convergence import FLOWS, HOLD, PHASES, WINDOWS, convergence
from dumbbell.evaluation.plan import plan_evaluation
from dumbbell.report.style import Chart

QUICK = {"seeds": 1, "networks": 1, "jobs": 1, "duration": "8s"}
CAPACITY = np.full(PHASES * WINDOWS, 12.0)


@pytest.fixture(autouse=True)
def in_a_new_folder_without_drawing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Chart, "render", lambda *_: b"<svg></svg>")


def equal_shares():
    phase = np.arange(PHASES * WINDOWS) // WINDOWS
    active = np.array([(flow <= phase) & (phase < flow + FLOWS) for flow in range(FLOWS)])
    return CAPACITY * active / active.sum(axis=0)


def table(done, title):
    return {row[0]: row[1:] for t in done.page.tables if t.title == title for row in t.rows}


def planned(sender="vegas", family=None, **changes):
    return plan_evaluation(sender, 1, 1, family, None, None, changes, seeds=2)


@given(st.integers(0, WINDOWS))
def test_a_newcomer_that_lags_delays_convergence_by_its_lag(lag):
    rates = equal_shares()
    rates[1, WINDOWS : WINDOWS + lag] = 0
    figures, settles = convergence(rates, CAPACITY, 0.5), lag <= WINDOWS - HOLD
    assert figures["after_arrival_s"] == pytest.approx(0.5 * (lag if settles else WINDOWS) / 3)
    assert figures["after_departure_s"] == 0
    assert figures["settled_fraction"] == pytest.approx(1 if settles else 5 / 6)
    assert figures["window_jain"] == pytest.approx(1 - 0.5 * lag / (5 * WINDOWS))


def test_flows_that_leave_the_link_half_idle_have_not_settled():
    figures = convergence(equal_shares() / 2, CAPACITY, 1)
    assert (figures["settled_fraction"], figures["window_jain"]) == (0, pytest.approx(1))


def test_flows_come_and_go_in_turn():
    (point, *_) = planned(family="convergence", rate="4Mbps", duration="42s").points
    rates = np.array(point.to_row(dumbbell.run(point.scenario))["rates_mbps"])
    by_phase = (
        x.reshape(FLOWS, PHASES, WINDOWS)[:, :, 10:].sum(2) for x in (rates, equal_shares())
    )
    np.testing.assert_array_equal(*(sums > 0 for sums in by_phase))


@pytest.mark.parametrize(
    ("given", "labels"),
    [
        ("mine=vegas", ["mine", "cubic", "bbr3", "copa"]),
        ("C=cubic", ["C", "bbr3", "copa"]),
        ("vegas,newreno", ["vegas", "newreno"]),
    ],
)
def test_a_sender_named_alone_meets_the_usual_rivals(given, labels):
    assert [sender.label for sender in planned(given, "harm").senders] == labels


def test_a_change_reaches_every_experiment_but_the_one_that_varies_it():
    points = planned("vegas,cubic", "loss,buffer", loss="2%").points
    losses = {name: set() for name in ("loss", "buffer")}
    for point in points:
        losses[point.labels["experiment"]].add(point.scenario.link[0].loss)
    assert losses["buffer"] == {0.02}
    assert (min(losses["loss"]), max(losses["loss"])) == pytest.approx((1e-5, 0.1))


def test_harm_is_what_the_rows_flow_loses_beside_the_columns():
    done = dumbbell.evaluate("vegas,cubic", family="harm,rtt_fairness", rate="4Mbps", **QUICK)
    runs = done.experiments.filter(experiment="harm", setting="4bdp", sender="vegas")
    alone, beside = (runs.filter(beside=name)["flows"][0] for name in ("", "cubic"))
    assert [flow["sender"] for flow in beside] == ["vegas", "cubic"]
    lost = table(done, "Goodput lost (%), buffer 4bdp")
    expected = 100 * (1 - beside[0]["goodput_mbps"] / alone[0]["goodput_mbps"])
    assert lost["vegas"][1].mean == pytest.approx(expected)
    assert lost["vegas"][1].mean > 70 > 30 > lost["cubic"][0].mean
    twins = [flow["goodput_mbps"] for flow in runs.filter(beside="vegas")["flows"][0]]
    assert twins[0] != pytest.approx(twins[1])
    assert lost["vegas"][0].mean == pytest.approx(100 - 50 * sum(twins) / alone[0]["goodput_mbps"])
    far, near = done.experiments.filter(setting="160", sender="cubic")["flows"][0]
    assert far["rtt_mean_ms"] - near["rtt_mean_ms"] == pytest.approx(140, abs=30)
    share = 100 * far["goodput_mbps"] / (far["goodput_mbps"] + near["goodput_mbps"])
    shown = table(done, "Longer RTT: Longer flow's share (%)")["160"][1]
    assert shown.mean == pytest.approx(share)


def test_each_of_the_users_traces_has_a_plane():
    Path("lte").mkdir()
    for name, gap in {"bus": 4, "walk": 12}.items():
        Path(f"lte/{name}").write_text(f"{gap}\n{2 * gap}\n")
    done = dumbbell.evaluate("vegas,cubic", family="planes", traces="lte", **QUICK)
    assert [chart.name for chart in done.page.charts] == ["plane bus", "plane walk"]
    rates = done.experiments.filter(sender="cubic")["goodput_mbps"]
    assert rates.to_list() == pytest.approx([2.9, 0.97], rel=0.1)


def test_an_interrupted_evaluation_resumes_and_saves_everything(monkeypatch, capsys):
    line = "arena --evaluate --sender a_b=vegas,cubic --networks 1 --seeds 1 --budget 1e5 --jobs 1"
    line += " --duration 7s --set rate=2Mbps --out out --figures pdf --csv --json"

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(evaluation, "_summarised", interrupt)
        assert execute(line.split()) == 130
    monkeypatch.setattr("dumbbell.experiments.runner.run_one", lambda *_: pytest.fail("ran again"))
    assert execute(line.split()) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer == json.loads(Path("out/evaluation.json").read_text())
    assert answer["reused"] > 100
    assert len(list(Path("out/tables").iterdir())) == len(answer["tables"])
    figures = {file.stem for file in Path("out/figures").iterdir()}
    assert figures > {"league", "buffer-goodput", "loss-drops", "rtt-fairness", "applications"}
    assert figures > {"convergence-a_b", "matrix-rtt-added-buffer-1bdp", "plane-synthetic-5mbps"}
    assert "Worst networks" in Path("out/report.html").read_text()
    assert all(Path(find["scenario"]).exists() for find in answer["worst"])
    assert execute(line.split()) == 2  # it is finished, and is not overwritten


def test_a_sender_that_fails_still_gets_its_report(capsys):
    Path("cc.py").write_text(
        "from dumbbell.interface import Sender\n"
        "def on_ack(o, s, c, ack):\n    raise ValueError('broken')\n"
        "broken = Sender(name='broken', on_ack=on_ack)"
    )
    line = "arena --evaluate --sender cc.py,cubic --networks 1 --seeds 1 --budget 1e5 --jobs 1"
    line += " --family steady,web,rtt,convergence,harm,planes,worst --duration 1s --out out"
    assert execute(line.split()) == 1
    assert "The search stopped" in capsys.readouterr().out
    assert "Failed runs of the experiments" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"sender": dict.fromkeys("abcdefghijklm", "cubic")}, "at most 12 senders"),
        ({"family": "harn"}, "did you mean 'harm'"),
        ({"seeds": 0}, "seeds"),
        ({"budget": 1}, "budget"),
        ({"family": "harm", "figures": "pdf"}, "needs --out"),
    ],
)
def test_bad_input_is_refused_before_any_run(keywords, cause):
    with pytest.raises(InputError, match=cause):
        dumbbell.evaluate(**{"sender": "vegas"} | keywords)

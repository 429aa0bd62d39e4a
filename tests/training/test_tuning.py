"""`--tune`, and training on an objective other than regret."""

import json
import math
import tomllib

import pytest

import dumbbell
from dumbbell.cli import execute
from dumbbell.errors import InputError
from dumbbell.runtime import catalog
from dumbbell.training.recipe import load_recipe
from dumbbell.training.search import _none_as_worse
from dumbbell.training.trials import Trials
from dumbbell.training.tunable import Tunable

SMALL = {"rate": "5Mbps", "rtt": "20ms", "flows": 2, "duration": "2s", "warmup": "1s"}
QUICK = {"networks": 2, "held_out": 0, "jobs": 1}
WINDOW = """
import math
import dumbbell
from dumbbell.interface import Settings

@dumbbell.sender
class planted:
    class Options(Settings):
        gain: float = 1.0

    def on_ack(options, state, flow, ack):
        flow.cwnd = 1448 * (3 + 100 / (1 + 8 * abs(math.log(options.gain / 0.37))))
"""


def plant(monkeypatch, cost):
    def scores(self, seed, choices):
        return [cost(c.algorithm.options.model_validate(dict(c.options))) for c in choices]

    monkeypatch.setattr(Trials, "scores", scores)


def test_a_plug_ins_planted_optimum_is_found_and_can_be_used(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(WINDOW)
    (tmp_path / "net.toml").write_text('rate="50Mbps"\nrtt="100ms"\nflows=1\nbuffer="1bdp"')
    flags = "net.toml --sender mine.py:planted --tune gain=0.01:20 --objective max:goodput_mbps"
    effort = "--duration 6s --generations 12 --set networks=2 --held-out 0 --jobs 1"
    assert execute(["train", *f"{flags} {effort} --out t.toml --json".split()]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["options"]["gain"] == pytest.approx(0.37, rel=0.05)
    assert found["choice"] == f"mine.py:planted:gain={found['options']['gain']}"
    assert tomllib.loads((tmp_path / "t.toml").read_text())["options"] == found["options"]
    assert execute(["run", "--sender", found["choice"], "--duration", "1s"]) == 0


@pytest.mark.parametrize("seed", range(3))
def test_quantities_whole_numbers_and_switches_are_found_together(monkeypatch, seed):
    plant(
        monkeypatch,
        lambda o: math.log(o.target / 0.0023) ** 2 + math.log(o.queues / 12) ** 2 + o.ecn,
    )
    tune = {"target": ("100us", "100ms"), "queues": (1, 1024), "ecn": (False, True)}
    tuned = dumbbell.train(SMALL, queue="fq_codel", tune=tune, seed=seed, **QUICK)
    assert float(tuned.options.pop("target").removesuffix("ms")) == pytest.approx(2.3, rel=0.05)
    assert tuned.options == {"queues": 12, "ecn": False}


def test_options_with_no_value_never_win(monkeypatch):
    plant(monkeypatch, lambda options: None if options.delta < 0.3 else options.delta)
    tuned = dumbbell.train(SMALL, sender="copa", tune="delta=0.05:2", **QUICK)
    assert 0.3 <= tuned.options["delta"] < 0.315
    better, worse = _none_as_worse([-3.0, None])
    assert better < worse


@pytest.mark.parametrize(
    "learner", [{"sender": "qtcp_plus"}, {"queue": "codel", "tune": "target=1ms:9ms"}]
)
def test_a_stored_recipe_can_be_trained_again(learner):
    stored = json.loads(json.dumps(load_recipe(SMALL, learner | {"generations": 3}).to_dict()))
    for source in (stored, stored["networks"] | {"training": stored["training"]}):
        assert load_recipe(source).to_dict() == stored


def test_a_stopped_search_resumes_and_is_compared_with_its_start(tmp_path, monkeypatch):
    def stop(curve, total):
        if len(curve) == 2:
            raise KeyboardInterrupt

    given = QUICK | {"queue": "codel:target=50ms", "tune": "target=1ms:9ms", "generations": 3}
    whole, out, seen = dumbbell.train(SMALL, **given), tmp_path / "codel.json", []
    with pytest.raises(KeyboardInterrupt):
        dumbbell.train(SMALL, out=out, progress=stop, **given)
    given |= {"held_out": 2, "progress": lambda curve, _: seen.append(len(curve))}
    resumed = dumbbell.train(SMALL, out=out, **given)
    assert (resumed.options, resumed.curve, seen) == (whole.options, whole.curve, [3])
    rows = {row.name: row for row in resumed.comparison}
    assert rows["start"].queue_delay_mean_ms.mean > rows["tuned"].queue_delay_mean_ms.mean
    with pytest.raises(InputError, match="exists"):
        dumbbell.train(SMALL, out=out, **given)
    earlier = {file: file.read_bytes() for file in tmp_path.iterdir()}
    monkeypatch.setattr("dumbbell.training.evaluation.against_rivals", lambda *_: stop([0, 0], 0))
    with pytest.raises(KeyboardInterrupt):  # after the search, in the closing comparison
        dumbbell.train(SMALL, out=out, overwrite=True, **given | {"seed": 2, "generations": 1})
    assert len(earlier) == 2 and earlier == {file: file.read_bytes() for file in earlier}
    with pytest.raises(InputError, match="not a policy"):
        dumbbell.train(SMALL, out=tmp_path / "codel.npz", **given)
    out.write_text("my notes")
    with pytest.raises(InputError, match="in the way"):
        dumbbell.train(SMALL, out=out, overwrite=True, **given)


@pytest.mark.parametrize(
    ("name", "bounds", "cause"),
    [
        ("targt", "1ms:2ms", "target"),
        ("target", "1:2", "no unit"),
        ("target", "2ms:1ms", "below the second"),
        ("target", "1ms", "two bounds"),
        ("target", "1ms:999s", "100"),
    ],
)
def test_bad_bounds_name_the_cause(name, bounds, cause):
    with pytest.raises(InputError, match=cause):
        Tunable.of(catalog.find("queue", "codel"), name, bounds)

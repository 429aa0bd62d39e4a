"""What the search hands back: each failure as a scenario, a file and a sentence."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from dumbbell.adversary.contest import Contest, Referee
from dumbbell.adversary.shrink import Confirmed, confirming_seeds
from dumbbell.report.charts import number
from dumbbell.result import Result
from dumbbell.scenario import Scenario
from dumbbell.scenario.writing import essentials
from dumbbell.stats import Interval


@dataclass(frozen=True)
class Find:
    """A network on which the sender or queue under study falls behind a rival."""

    scenario: Scenario = field(repr=False)
    gap: float  # how far it is behind, as a mean over fresh seeds
    best: str  # the rival that does best there
    sentence: str
    features: dict[str, dict[str, str]]  # each feature that is needed, with its keys' values
    matters: dict[str, str]  # the other quantities that the gap depends on, with their values
    interval: Interval = field(repr=False)  # of the gap, at 95%
    scores: list[float] = field(repr=False)  # the objective of the subject, then of each rival
    seeds: list[int] = field(repr=False)  # that confirmed it; the scenario has the median one
    studied: int = field(repr=False)  # how many of the first flows are under study
    run: Result = field(repr=False, compare=False)  # of the scenario, with its series
    rival_run: Result = field(repr=False, compare=False)
    file: Path | None = None

    @property
    def cause(self) -> str:
        """A few words, such as "jitter and random loss"."""
        return _cause(self.features, self.matters)

    def to_dict(self) -> dict[str, Any]:
        """`scenario` is the path of its file if it was saved, and otherwise the file's tables."""
        scenario = str(self.file) if self.file else essentials(self.scenario)
        names = ("gap", "best", "sentence", "features", "matters", "seeds")
        bounds = {"gap_low": self.interval.low, "gap_high": self.interval.high}
        return {"scenario": scenario} | {name: getattr(self, name) for name in names} | bounds


def describe(contest: Contest, confirmed: Confirmed) -> Find:
    """Put a failure into words, and run it once more under the subject and the best rival."""
    candidate, space, best = confirmed.candidate, contest.space, contest.rivals[confirmed.best]
    network, seed = contest.network(candidate), confirmed.typical_seed
    assert network
    choices = contest.subject, best
    own, rival = (Referee(contest).run(network, c, seed, series=True) for c in choices)
    features = {
        name: {key: space.value(candidate, key) for key in space.keys[name]}
        for name in candidate.region.features
    }
    matters = {key: space.value(candidate, key) for key in confirmed.matters}
    causes = [f"{name} ({_pairs(keys)})" for name, keys in features.items()]
    where = [f"with {' and '.join(causes)}"] if causes else []
    where += [f"at {_pairs(matters)}"] if matters else []
    studied = sum(flow.count for flow in network.scenario.flow[: network.studied])
    sentence = (
        f"{contest.subject.label} is {number(confirmed.size)} behind {best.label} "
        f"{'' if contest.objective.is_regret else f'in {contest.objective.field} '}"
        f"{', '.join(where) or 'even on an ordinary network of these ranges'}: "
        f"{_symptoms(own, studied)}, against {_symptoms(rival, studied)}."
    )
    scenario = own.scenario.model_copy(update={"description": sentence})
    figures = confirmed.gap, [contest.objective.sign * score for score in confirmed.scores]
    return Find(
        scenario,
        confirmed.size,
        best.label,
        sentence,
        features,
        matters,
        *figures,
        list(confirming_seeds(candidate)),
        studied,
        own,
        rival,
    )


def _cause(features: dict[str, dict[str, str]], matters: dict[str, str]) -> str:
    return " and ".join(features) or _pairs(matters) or "an ordinary network"


def _pairs(values: dict[str, str]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in values.items())


def _symptoms(result: Result, studied: int) -> str:
    """The figures of the flows under study."""
    flows = result.flows[:studied]
    goodput = sum(flow.goodput_mbps or 0.0 for flow in flows)
    rtts = [flow.rtt_mean_ms for flow in flows if flow.rtt_mean_ms]
    drops = fmean(flow.drop_fraction or 0.0 for flow in flows)
    parts = [f"{number(goodput)} Mbps", *([f"{number(fmean(rtts))} ms RTT"] if rtts else [])]
    parts += [f"{drops:.1%} drops"] if drops >= 0.005 else []
    if len(result.flows) > 1 and result.jain:
        parts.append(f"Jain {result.jain:.2f}")
    return ", ".join(parts)

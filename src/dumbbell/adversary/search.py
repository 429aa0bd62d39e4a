"""Search a space for large gaps of different kinds.

A Sobol sequence first covers the space evenly, so that it also lands in narrow bands. The search
then keeps the worst network of each niche and mutates those, as MAP-Elites does (Mouret and Clune,
2015), so that one spectacular failure cannot crowd out the others. Between spells of mutation the
leading networks are shrunk and confirmed, and whatever they explain leaves the search.
"""

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from random import Random
from typing import Any, TypeAlias

from dumbbell.adversary.contest import Contest, Referee
from dumbbell.adversary.shrink import KEPT_WITHOUT_FEATURE, NEAR, Confirmed, shrink
from dumbbell.adversary.space import Candidate, Region, Space, ordinary
from dumbbell.errors import InputError
from dumbbell.scenario.ranges import Vector

EXPLORING = 0.3  # the share of the budget that goes to the Sobol sequence
# The shares of the budget that are spent when each spell of mutation, and then of shrinking, ends
SPELLS = ((0.5, 0.68), (0.8, 0.9), (0.95, 1.0))
BATCH = 128  # networks; it does not depend on the number of workers, so neither do the results
SHRINK_BATCH = 4
FEATURE_COUNTS = {0: 0.1, 1: 0.6, 2: 0.3, 3: 0.1}  # how often exploration draws so many features
STEPS = (0.03, 0.1, 0.3)  # a mutation's standard deviation is one of these
NEW_FEATURES = 0.2  # the share of mutations that add or remove a feature
ENOUGH_TO_TELL = 5  # so many networks, all without a score, mean that the request is wrong
MAX_SEED = 10**6

Work: TypeAlias = Callable[[Any], tuple[Any, int]]  # gives a job's value, and its cost in packets
Mapper: TypeAlias = Callable[[Work, Sequence[Any]], Sequence[tuple[Any, int]]]


def try_candidate(contest: Contest, job: tuple[Candidate, float]) -> tuple[float | None, int]:
    """The gap on one seed, or None if it could not be measured."""
    referee, (candidate, bar) = Referee(contest), job
    gap = referee.gap(candidate, [candidate.seed], bar).size
    return gap if math.isfinite(gap) else None, referee.packets


def try_suspect(contest: Contest, candidate: Candidate) -> tuple[Confirmed | None, int]:
    referee = Referee(contest)
    return shrink(referee, candidate), referee.packets


def explore(space: Space, random: Random) -> Iterator[Candidate]:
    """Networks without end, which cover the space evenly."""
    from scipy.stats import qmc

    names, by_count = space.coordinates(), dict[int, list[Region]]()
    for region in space.regions:
        by_count.setdefault(len(region.features), []).append(region)
    weights = [FEATURE_COUNTS[count] for count in by_count]
    sobol = qmc.Sobol(len(names), seed=random.getrandbits(32))
    while True:
        for point in sobol.random(BATCH).tolist():
            region = random.choice(*random.choices([*by_count.values()], weights))
            vector = dict(zip(names, point, strict=True))
            yield Candidate(region, vector, random.randrange(MAX_SEED))


def nudged(vector: Vector, step: float, random: Random) -> Vector:
    """With about half of the coordinates moved at random; `step` is the standard deviation."""
    moves = {name: random.gauss(0, step) * random.randrange(2) for name in vector}
    return {name: min(max(position + moves[name], 0.0), 1.0) for name, position in vector.items()}


class Search:
    """`mapper` runs jobs, as `Workers.map` does. The same seed and budget give the same finds."""

    def __init__(self, contest: Contest, budget: float, seed: int, mapper: Mapper) -> None:
        self.contest, self.space, self.budget, self.mapper = contest, contest.space, budget, mapper
        self.random = Random(f"{seed} worst")
        self.spent = self.networks = self.measured = 0
        self.suspects: list[tuple[float, Candidate]] = []  # each with its gap on one seed
        self.confirmed: list[Confirmed] = []

    def run(self) -> list[Confirmed]:
        """The confirmed failures, one of each kind, worst first."""
        fresh = self.explore()
        self.try_until(EXPLORING, fresh)
        self.check_measured()
        for mutating, shrinking in SPELLS:
            self.try_until(mutating, self.mutate(fresh))
            self.shrink_until(shrinking)
        self.check_measured(least=1)  # finding nothing must not pass for a clean record
        return self.distinct()

    def suspect(self, first: Sequence[Candidate]) -> list[Candidate]:
        """The leaders after a search that starts from `first`, and shrinks and confirms nothing."""
        fresh = itertools.chain(first, self.explore())
        self.try_until(2 * EXPLORING, fresh)
        self.check_measured()
        self.try_until(1.0, self.mutate(fresh))
        return self.leaders()

    def check_measured(self, least: int = ENOUGH_TO_TELL) -> None:
        if not self.measured and self.networks >= least:
            raise InputError(
                f"no network of the first {self.networks:,} has a value of "
                f"{self.contest.objective.field}; check the ranges, their least_share, and that "
                "their flows report this field"
            )

    def explore(self) -> Iterator[Candidate]:
        return explore(self.space, self.random)

    def mutate(self, fresh: Iterator[Candidate]) -> Iterator[Candidate]:
        """Children of the leaders, favouring the first. With no leader, exploration goes on."""
        random = self.random
        while True:
            leaders, networks = self.leaders(), self.networks
            weights = [1 / (rank + 5) for rank in range(len(leaders))]
            while self.networks == networks:  # until this batch has been run
                if not leaders:
                    yield next(fresh)
                    continue
                region, vector, _ = random.choices(leaders, weights)[0]
                if random.random() < NEW_FEATURES:
                    region = random.choice(self.neighbours(region) or [region])
                vector = nudged(vector, random.choice(STEPS), random)
                yield Candidate(region, vector, random.randrange(MAX_SEED))

    def neighbours(self, region: Region) -> list[Region]:
        """The regions with one feature more or one less."""
        own = set(region.features)
        return [other for other in self.space.regions if len(own ^ set(other.features)) == 1]

    def try_until(self, share: float, candidates: Iterator[Candidate]) -> None:
        while (left := share * self.budget - self.spent) > 0:
            affordable = left * self.networks / self.spent if self.spent else 2
            batch = [next(candidates) for _ in range(min(math.ceil(affordable), BATCH))]
            records = {niche: gap for niche, (gap, _) in self.elites().items()}
            bars = [max(records.get(self.niche(c), 0.0), self.bar(c)) for c in batch]
            gaps = self.map(try_candidate, list(zip(batch, bars, strict=True)))
            self.networks += len(batch)
            self.measured += sum(gap is not None for gap in gaps)
            found = zip(gaps, batch, strict=True)
            self.suspects += [(gap, c) for gap, c in found if gap and gap > self.bar(c)]

    def shrink_until(self, share: float) -> None:
        """Until something is confirmed, a suspect is examined even if the budget is spent."""
        is_owed = not self.confirmed
        while (is_owed or self.spent < share * self.budget) and (leaders := self.leaders()):
            batch: list[Candidate] = []
            for leader in leaders:  # those that share a feature would often shrink to the same
                taken = {feature for other in batch for feature in other.region.features}
                if len(batch) < SHRINK_BATCH and taken.isdisjoint(leader.region.features):
                    batch.append(leader)
            self.confirmed += filter(None, self.map(try_suspect, batch))
            left = ((gap, each) for gap, each in self.suspects if each not in batch)
            self.suspects = [(gap, each) for gap, each in left if gap > self.bar(each)]
            is_owed = False

    def map(self, work: Callable[[Contest, Any], tuple[Any, int]], jobs: list[Any]) -> list[Any]:
        outcomes = self.mapper(functools.partial(work, self.contest), jobs)
        self.spent += sum(packets for _, packets in outcomes)
        return [value for value, _ in outcomes]

    def niche(self, candidate: Candidate) -> Hashable:
        """Its region. Networks without features are also told apart by their oddest quantity."""
        region, vector, _ = candidate
        if region.features:
            return region
        names = self.space.regions[region].coordinates()
        oddness = {name: vector[name] - ordinary(name) for name in names}
        reach = {name: max(ordinary(name), 1 - ordinary(name)) for name in names}
        oddest = max(names, key=lambda name: abs(oddness[name]) / reach[name], default="")
        return region, oddest, oddness.get(oddest, 0.0) > 0

    def elites(self) -> dict[Hashable, tuple[float, Candidate]]:
        """The suspect with the largest gap in each niche."""
        ordered = sorted(self.suspects, key=lambda suspect: suspect[0])
        return {self.niche(candidate): (gap, candidate) for gap, candidate in ordered}

    def leaders(self) -> list[Candidate]:
        """The elites, worst first, less those that are little worse than a simpler one."""
        elites = sorted(self.elites().values(), key=lambda elite: -elite[0])
        return [
            candidate
            for gap, candidate in elites
            if not any(
                other.region.features
                and set(other.region.features) < set(candidate.region.features)
                and simpler > KEPT_WITHOUT_FEATURE * gap
                for simpler, other in elites
            )
        ]

    def bar(self, candidate: Candidate) -> float:
        """The gap that a network must pass to add to what is already confirmed."""
        known = (find.size for find in self.confirmed if _explains(find, candidate))
        return max([self.contest.least_gap(), *(size / KEPT_WITHOUT_FEATURE for size in known)])

    def distinct(self) -> list[Confirmed]:
        """The worst find of each kind. A combination must be well worse than each of its parts."""
        finds: dict[Hashable, Confirmed] = {}
        combined: set[str] = set()
        for find in sorted(self.confirmed, key=lambda find: -find.size):
            features = set(find.candidate.region.features)
            is_explained = any(
                set(other.candidate.region.features) < features
                and _explains(other, find.candidate)
                and other.size > KEPT_WITHOUT_FEATURE * find.size
                for other in self.confirmed
            )
            # A feature appears alone, and in one combination at most.
            if not is_explained and (len(features) < 2 or combined.isdisjoint(features)):
                finds.setdefault(_kind(find), find)
                combined |= features if len(features) > 1 else set()
        return list(finds.values())


def _kind(find: Confirmed) -> Hashable:
    """Its features or, without any, the quantities that matter and on which side of ordinary."""
    region, vector, _ = find.candidate
    sides = tuple((name, vector[name] > ordinary(name)) for name in find.matters)
    return region if region.features else (region, sides)


def _explains(find: Confirmed, candidate: Candidate) -> bool:
    """Whether a network has what causes a confirmed failure."""
    region, vector, _ = find.candidate
    if region.features:
        return set(region.features) <= set(candidate.region.features)
    is_alike = all(abs(vector[name] - candidate.vector[name]) < NEAR for name in find.matters)
    return region.table == candidate.region.table and is_alike

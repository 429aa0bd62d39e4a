"""Train a policy: search, save, and compare on held-out networks."""

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dumbbell.experiments.workers import Workers, precompile
from dumbbell.scenario.ranges import RangesSource
from dumbbell.training import evaluation, search
from dumbbell.training.adversary import Adversary
from dumbbell.training.checkpoint import Destination, TuningDestination
from dumbbell.training.recipe import Recipe, TuningRecipe, load_recipe
from dumbbell.training.trained import Trained, Tuned

Progress = Callable[[list[float], int], None]


def train(
    source: RangesSource = None,
    /,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **changes: Any,
) -> Trained | Tuned:
    """Search a policy for ranges of networks, a scenario, a trace or a folder of traces.

    Name the learner with `sender="qtcp_plus"` or `queue="deep_blue_plus"`. Other keywords are keys
    of `[training]` or of its stages, such as `delay_weight` and `generations`, or change the
    networks. With `out`, the policy is saved and an interrupted run resumes. `progress` is called
    with the learning curve so far and the total number of generations.

    With `tune={"delta": (0.05, 2)}`, any sender's or queue's ordinary options are searched instead.
    `objective` is the field of a result to minimise, or "max:FIELD".
    """
    recipe = load_recipe(source, changes)
    with Workers(jobs, scheduler) as workers:
        return run_recipe(recipe, out, overwrite, workers, progress)


def run_recipe(
    recipe: Recipe | TuningRecipe,
    out: str | Path | None,
    overwrite: bool,
    workers: Workers,
    progress: Progress | None,
) -> Trained | Tuned:
    if isinstance(recipe, TuningRecipe):
        files = None if out is None else TuningDestination(out, recipe, overwrite=overwrite)
        return _tune_options(recipe, files, workers, progress)
    destination = None if out is None else Destination(out, recipe, overwrite=overwrite)
    return _train_policy(recipe, destination, workers, progress)


def _tune_options(
    recipe: TuningRecipe,
    destination: TuningDestination | None,
    workers: Workers,
    progress: Progress | None,
) -> Tuned:
    from dumbbell.training import tuning

    generations, start = tuning.plan(recipe), recipe.choice({})
    precompile(point.scenario for point in generations[0].trials.points(0, [start]))
    stored = (destination and destination.resumed) or []
    history = [[tuning.Score(*score) for score in scores] for scores in stored]

    def curve() -> list[float]:
        costs = (min(scores).cost for scores in history)
        return [recipe.objective.sign * cost if math.isfinite(cost) else math.nan for cost in costs]

    def after_generation() -> None:
        if destination:
            destination.save_checkpoint(history)
        if progress:
            progress(curve(), len(generations))

    options = tuning.search(recipe, generations, history, workers, after_generation)
    best = recipe.choice(options)
    if destination:
        destination.save_options(recipe.algorithm.kind, best.label, options)
    own = [dataclasses.replace(best, label="tuned"), dataclasses.replace(start, label="start")]
    league = evaluation.against_rivals(recipe, own, workers)
    tuned = Tuned(curve(), league, recipe.objective, best, options, recipe.to_dict())
    if destination:
        destination.finish(tuned.report().html())
    return tuned


def _train_policy(
    recipe: Recipe, destination: Destination | None, workers: Workers, progress: Progress | None
) -> Trained:
    algorithm, written = recipe.algorithm, recipe.to_dict()
    generations = search.plan(recipe)
    precompile([generations[0].trials.network(0).under(**{algorithm.kind: algorithm})])
    first, curve, attacks = (destination and destination.resumed) or (recipe.first_tables, [], [])
    adversary = Adversary(recipe, attacks)
    policy = recipe.trainable.policy(first, written | {"curve": curve})
    for tables, score in search.search(recipe, generations, len(curve), first, workers, adversary):
        curve = [*curve, score]
        policy = recipe.trainable.policy(tables, written | {"curve": curve})
        if destination:
            destination.save_checkpoint(policy, adversary.attacks)
        if progress:
            progress(curve, len(generations))
    if destination:
        destination.save_policy(policy)
        policy = dataclasses.replace(policy, source=str(destination.found))
    trained = Trained(curve, evaluation.compare(recipe, policy, workers), recipe.objective, policy)
    if destination:
        destination.finish(trained.report().html())
    return trained

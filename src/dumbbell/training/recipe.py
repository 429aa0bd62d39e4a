"""What to train, on which networks, and for how long. Importing this does not import Numba."""

import contextlib
import importlib.metadata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    ValidationInfo,
)

from dumbbell.adversary.contest import RIVALS
from dumbbell.adversary.space import Space, load_space
from dumbbell.errors import InputError
from dumbbell.experiments import run_hash
from dumbbell.experiments.choices import listed
from dumbbell.experiments.objective import Objective
from dumbbell.files import names_in, user_path
from dumbbell.interface import Algorithm, Settings, Tables
from dumbbell.interface.options import locate, plain_keys, plain_name
from dumbbell.interface.policy import Policy
from dumbbell.interface.trainable import Trainable, TrainedSettings
from dumbbell.runtime import catalog, plugins
from dumbbell.scenario import Scenario, overrides
from dumbbell.scenario.choice import split
from dumbbell.scenario.load import read_toml, validate
from dumbbell.scenario.ranges import Ranges, RangesSource, load_ranges, network_seed
from dumbbell.training.tunable import Tunable, bounds_by_name
from dumbbell.units import Share
from dumbbell.version import __version__

KINDS = ("sender", "queue")
SAMPLES = 16  # networks drawn to see what kinds of flow the ranges hold
STARTS = ("shipped", "untrained")
_SEARCH_CODE = [
    Path(__file__).with_name(f"{name}.py")
    for name in ("search", "trials", "adversary", "tail", "tuning", "tunable")
]


def _start(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, Policy):
        return value
    if not isinstance(value, str | Path):
        raise InputError(f"expected shipped, untrained or a policy file, not {value!r}")
    return plain_name(value) if plain_name(value) in STARTS else Policy.load(locate(value, info))


def _located(value: Any, info: ValidationInfo) -> Any:
    return str(locate(value, info)) if isinstance(value, str | Path) else value


def _switch(value: Any) -> Any:
    return ({} if value else None) if isinstance(value, bool) else value


class AdversarySettings(Settings):
    """A stage's `adversary` table."""

    searches: int = Field(4, ge=1, le=100_000, description="Spread evenly over the stage.")
    cost: Share = Field(0.25, gt=0, le=0.9, description="Their share of the stage's packets.")
    share: Share = Field(0.3, gt=0, le=1, description="Of the networks, drawn from their finds.")
    ranges: Annotated[str | dict[str, Any] | None, BeforeValidator(_located)] = Field(
        None, description="Where to search, as for `dumbbell worst`."
    )


class Stage(Settings):
    generations: int = Field(40, ge=1, le=100_000, description="Steps of the search.")
    networks: int | None = Field(
        None, ge=2, le=100_000, description="In each generation; by default set by `packets`."
    )
    packets: float = Field(1e9, ge=1e6, description="The stage's budget of simulated packets.")
    step: float = Field(0.5, gt=0, le=100, description="A trial step's size, in units of `spread`.")
    rate: float = Field(0.15, gt=0, le=100, description="The first move's size, in the same units.")
    final_rate: float = Field(0.03, ge=0, le=100, description="The last move's size.")
    decay: float = Field(
        0.0, ge=0, le=1, description="Weight decay towards the starting policy, times `rate`."
    )
    estimator_networks: list[Annotated[int, Field(ge=8, le=100_000)]] | None = Field(
        None,
        max_length=100,
        description="First fit the estimator, in rounds of this many networks.",
    )
    ranges: dict[str, Any] = Field({}, description="Keys of the networks to change in this stage.")
    also: Annotated[Ranges | None, PlainSerializer(lambda also: also and also.to_dict())] = Field(
        None, description="Extra ranges to mix in, by their `weight`; the usual ones have weight 1."
    )
    adversary: Annotated[AdversarySettings | None, BeforeValidator(_switch)] = Field(
        None, description="Keep adding the policy's worst networks; `true`, or a table."
    )
    tail: Share = Field(
        0.0, ge=0, le=1, description="The weight of the gap's tail; the mean has the rest."
    )
    tail_share: Share = Field(0.15, gt=0, le=1, description="The tail's share of the networks.")
    against: Annotated[list[str], BeforeValidator(listed)] = Field(
        [],
        description="The rivals that a gap is measured to; by default those of `dumbbell worst`.",
    )


class Training(Settings):
    """A file's `[training]` table."""

    sender: str | None = Field(None, description="The sender to train.")
    queue: str | None = Field(None, description="The queue to train.")
    options: dict[str, Any] = Field({}, description="The learner's other options.")
    start: Annotated[
        Literal["shipped", "untrained"] | Policy,
        PlainValidator(_start),
        PlainSerializer(lambda start: getattr(start, "source", start)),
    ] = Field("shipped", description="`shipped`, `untrained` or a policy file.")
    seed: int = Field(1, ge=0, description="The same seed gives the same policy.")
    tune: Annotated[dict[str, Any], BeforeValidator(bounds_by_name)] = Field(
        {}, description="Options to search instead of a policy, each with two bounds."
    )
    objective: str | None = Field(None, description="The field to minimise, or `max:FIELD`.")
    delay_weight: float = Field(1.0, ge=0, le=1000, description="Scales regret's delay term.")
    app_weight: float = Field(
        0.0, ge=0, le=1000, description="Of ln(1 + an application's mean delay / base RTT)."
    )
    drop_weight: float = Field(1.0, ge=0, le=1000, description="Scales regret's drop term.")
    stage: list[Stage] = Field([Stage.model_validate({})], min_length=1, max_length=100)
    held_out: int | None = Field(
        None, ge=0, le=100_000, description="Networks in the closing comparison; up to 40."
    )


# The keys that go to `[training]`. `rate` alone means the link's rate, not a stage's.
OWN_KEYS = {"training", *Training.model_fields, *Stage.model_fields} - {"rate"}


@dataclass(frozen=True)
class BaseRecipe:
    """What the search of a policy and the search of options both need."""

    algorithm: Algorithm
    training: Training
    ranges: Ranges
    stage_ranges: list[Ranges]
    options: Settings  # the learner's options, validated
    source: str | None  # the file or folder that gave the networks
    objective: Objective

    def to_dict(self) -> dict[str, Any]:
        """The recipe as the output records it."""
        return {
            "version": __version__,
            "networks": self.ranges.to_dict(),
            "training": self.training.model_dump(mode="json") | {"objective": str(self.objective)},
        }

    @property
    def algorithms(self) -> list[tuple[Algorithm, Settings]]:
        """The learner and all the others in its networks, each with its options."""
        others = (choice for ranges in self.stage_ranges for choice in _algorithms_in(ranges))
        return [(self.algorithm, self.options), *others]

    @property
    def inputs(self) -> list[str]:
        """Every string in the settings, which includes the name of each file that is read."""
        settings = [self.training, *(options for _, options in self.algorithms)]
        written = [each.model_dump(mode="json") for each in settings]
        written += [ranges.to_dict() for ranges in (self.ranges, *self.stage_ranges)]
        return list(names_in([self.source, written]))

    @property
    def fingerprint(self) -> str:
        """A digest of everything that can affect what the search finds."""
        tools = run_hash.code_digest(), [file.read_bytes() for file in _SEARCH_CODE], np.__version__
        training = self.training.model_copy(update={"held_out": None})
        starts = [plugins.start_digest(*choice) for choice in self.algorithms]
        return run_hash.digest(tools, training, self.stage_ranges, self.algorithms, starts)


@dataclass(frozen=True)
class TuningRecipe(BaseRecipe):
    """A search of ordinary options."""

    tunables: list[Tunable]
    name: str  # as `--sender` or `--queue` takes it, which for a plug-in includes its file

    def choice(self, values: Mapping[str, Any]) -> catalog.Choice:
        """The algorithm with these values of the tuned options, labelled NAME:option=value."""
        options = self.training.options | dict(values)
        written = (f"{key}={catalog.label_of(value)}" for key, value in options.items())
        return catalog.Choice(":".join([self.name, *written]), self.algorithm, options)

    @property
    def start_within_bounds(self) -> list[dict[str, Any]]:
        """The starting values of the tuned options, or nothing if any is out of its bounds."""
        values = self.options.model_dump(by_alias=True)
        fields = type(self.options).model_fields
        numbers = {fields[key].alias or key: value for key, value in self.options}
        for tunable in self.tunables:
            number = numbers[tunable.name]
            if number is None or not tunable.low <= number <= tunable.high:
                return []
        return [{tunable.name: values[tunable.name] for tunable in self.tunables}]

    @property
    def fingerprint(self) -> str:
        return run_hash.digest(super().fingerprint, importlib.metadata.version("cmaes"))


@dataclass(frozen=True)
class Recipe(BaseRecipe):
    """A search of a policy."""

    trainable: Trainable
    stage_spaces: list[Space | None]  # where each stage's adversary searches
    stage_rivals: list[list[catalog.Choice]]

    @property
    def algorithms(self) -> list[tuple[Algorithm, Settings]]:
        rivals = (rival for rivals in self.stage_rivals for rival in rivals)
        own = ((r.algorithm, validate(r.algorithm.options, r.options, r.label)) for r in rivals)
        return [*super().algorithms, *own]

    @property
    def first_tables(self) -> Tables:
        start, trainable = self.training.start, self.trainable
        policy = trainable.shipped if start == "shipped" else start
        tables = policy.tables if isinstance(policy, Policy) else trainable.untrained
        return {name: tables[name] for name in trainable.untrained}

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"start_digest": self.trainable.policy(self.first_tables).digest}

    @property
    def inputs(self) -> list[str]:
        shipped = self.trainable.shipped if self.training.start == "shipped" else None
        return [*super().inputs, *names_in([shipped and shipped.source])]

    @property
    def fingerprint(self) -> str:
        spread = {name: np.asarray(steps) for name, steps in self.trainable.spread.items()}
        spaces = [space and (space.regions, space.rules) for space in self.stage_spaces]
        return run_hash.digest(super().fingerprint, self.first_tables, spread, spaces)


def _algorithms_in(ranges: Ranges) -> Iterator[tuple[Algorithm, Settings]]:
    if ranges.scenario:
        yield from run_hash.algorithms_in(ranges.scenario)
    yield ranges.queue, ranges.queue_options
    for named in filter(None, [*ranges.senders, ranges.competitor]):
        sender = named.algorithm if isinstance(named, catalog.Choice) else named
        given = dict(named.options) if isinstance(named, catalog.Choice) else {}
        with contextlib.suppress(ValidationError):  # sampling a network reports this error later
            yield sender, sender.options.model_validate(given)
    for part in ranges.mix:
        yield from _algorithms_in(part)


def load_recipe(
    source: RangesSource = None, changes: Mapping[str, Any] | None = None
) -> Recipe | TuningRecipe:
    """Read ranges, a scenario, a trace or a folder of traces, and any `[training]` table.

    The recipe that a policy or a tuned result records is read too.
    A change goes to `[training]` if it is one of its keys or a stage's, or begins "training.".
    """
    typed = {plain_name(key): value for key, value in (changes or {}).items()}
    changes = catalog.resolve_changes(typed)
    if source is None and "trace" in changes:
        source = {"traces": user_path(changes.pop("trace")).absolute()}
    networks, table, title, folder = _read(source)
    names = {kind: changes.pop(kind) for kind in KINDS if kind in changes}
    for key in list(changes):
        if key.partition(".")[0] in OWN_KEYS:
            table = _changed(table, key.removeprefix("training."), changes.pop(key))
    training = validate(Training, table, f"{title}: training", folder)
    named = {kind: name for kind in KINDS if (name := getattr(training, kind))}
    choices = {kind: catalog.choose(kind, given) for kind, given in (named | names).items()}
    found = [choice.algorithm for choice in choices.values()]
    algorithm = _tuned(found, training) if training.tune else _learner(found)
    other = "queue" if algorithm.kind == "sender" else "sender"
    own = plain_keys(training.options) | dict(choices[algorithm.kind].options)
    training = training.model_copy(
        update={algorithm.kind: algorithm.name, other: None, "options": own}
    )

    def load(more: Mapping[str, Any]) -> Ranges:
        ranges = load_ranges(networks, changes | dict(more))
        if other not in choices:
            return ranges
        if ranges.scenario:
            return load_ranges(ranges, {other: choices[other]})
        return load_ranges(ranges, {"senders" if other == "sender" else other: choices[other]})

    def of_stage(stage: Stage) -> Ranges:
        usual = load(stage.ranges) if stage.ranges else ranges
        return Ranges.model_validate({"mix": [usual, stage.also]}) if stage.also else usual

    ranges = load({})
    stages = list(map(of_stage, training.stage))
    file = str(user_path(source).absolute()) if isinstance(source, str | Path) else None
    objective = _objective(training, ranges, algorithm)
    if training.tune:
        if any(stage.adversary or stage.tail for stage in training.stage):
            raise InputError("adversary and tail apply to the search of a policy, not to --tune")
        options = validate(algorithm.options, training.options, f"{title}: training", folder)
        tunables = [Tunable.of(algorithm, *item) for item in training.tune.items()]
        written = (named | typed)[algorithm.kind]
        spelt = catalog.spell_out(str(written)).name if isinstance(written, str | Path) else ""
        name = spelt if catalog.is_plugin(spelt) else algorithm.name
        return TuningRecipe(
            algorithm, training, ranges, stages, options, file, objective, tunables, name
        )
    assert issubclass(algorithm.options, TrainedSettings)
    for key in {"policy", "control"} & set(map(plain_name, training.options)):
        raise InputError(f"{title}: training.options cannot set {key}; see training.start")
    first = {"policy": training.start} if isinstance(training.start, Policy) else {}
    options = validate(algorithm.options, training.options | first, f"{title}: training", folder)
    trainable = algorithm.options.trainable
    start = trainable.shipped if training.start == "shipped" else training.start
    if isinstance(start, Policy):  # it may name other signals or another model
        trainable = trainable.for_policy(start)
    kind = algorithm.kind
    spaces = [
        load_space(kind, s.adversary.ranges, {}) if s.adversary else None for s in training.stage
    ]
    rivals = [_rivals(kind, stage, folder) for stage in training.stage]
    common = algorithm, training, ranges, stages, options, file, objective
    return Recipe(*common, trainable, spaces, rivals)


def _rivals(kind: str, stage: Stage, folder: Path) -> list[catalog.Choice]:
    """Found by name alone, since a name in a file must never load code."""
    if not (stage.adversary or stage.tail):
        if stage.against:
            raise InputError("against has no effect without adversary or tail")
        return []
    rivals = []
    for text in stage.against or listed(RIVALS[kind]):
        name, given, _ = split(text)
        algorithm, options = catalog.find(kind, name), overrides.locate_files(kind, given, folder)
        validate(algorithm.options, options, text)
        rivals.append(catalog.Choice(text, algorithm, options))
    return rivals


def _objective(training: Training, ranges: Ranges, algorithm: Algorithm) -> Objective:
    is_weighted = (training.delay_weight, training.drop_weight) != (1, 1)
    if training.objective is None:
        if is_weighted:
            return Objective()
        if ranges.scenario:
            flows = ranges.scenario.flow
            own = [flow for flow in flows if flow.sender.name == algorithm.name]
            return Objective.default_for(own or flows)
        drawn = (ranges.network(network_seed("training", "kinds", i)) for i in range(SAMPLES))
        return Objective.default_for(f for n in drawn for f in n.scenario.flow[: n.studied])
    objective = Objective.parse(training.objective)
    if is_weighted and objective.field != "regret":
        raise InputError(f"delay_weight and drop_weight are parts of regret, not of {objective}")
    return objective


def _tuned(found: list[Algorithm], training: Training) -> Algorithm:
    """Of a sender and a queue, the one that has the options to be tuned."""
    if not found:
        raise InputError("name what to tune, as in --sender copa --tune delta=0.05:2")
    if training.start != "shipped":
        raise InputError("start names a policy; start tuning from NAME:option=value instead")
    owners = [each for each in found if set(training.tune) <= set(each.options.model_fields)]
    if len(owners) > 1:
        raise InputError("both have these options; name the one not to tune in the networks' keys")
    return (owners or found)[0]


def _read(source: RangesSource) -> tuple[RangesSource, Any, str, Path]:
    """The networks, the `[training]` table, and where they came from."""
    title, folder = "recipe", Path()
    if isinstance(source, str | Path) and (path := user_path(source)).is_file():
        title, folder = str(source), path.parent
        is_toml = path.suffix.lower() == ".toml"
        source = read_toml(path) if is_toml else {"traces": path.absolute()}
    if not isinstance(source, Mapping):
        return source, {}, title, folder
    networks = {plain_name(key): value for key, value in source.items()}
    table = networks.pop("training", {})
    if "version" in networks and isinstance(networks.get("networks"), Mapping):  # a stored recipe
        networks = dict(networks["networks"])
    if {"link", "flow"} & set(networks):
        return validate(Scenario, networks, title, folder), table, title, folder
    return validate(Ranges, networks, title, folder), table, title, folder


def _changed(table: Any, key: str, value: Any) -> Any:
    if key.partition(".")[0] in Stage.model_fields:
        key = f"stage.*.{key}"
    if key.startswith("stage.") and isinstance(table, dict):
        table = {"stage": [{}]} | table
    is_file = key.endswith("adversary.ranges") or (
        key == "start" and plain_name(value) not in STARTS
    )
    if is_file and isinstance(value, str | Path):
        value = user_path(value).absolute()  # relative to the working folder, not to the recipe
    return overrides.apply({"training": table}, {f"training.{key}": value})["training"]


def _learner(found: list[Algorithm]) -> Algorithm:
    learners = [a for a in found if issubclass(a.options, TrainedSettings)]
    if len(learners) == 1:
        return learners[0]
    if learners:
        raise InputError("train one at a time, and name the other in the networks' own keys")
    cause = f"{found[0].name} has no table to train" if found else "nothing was named to train"
    raise InputError(
        f"{cause}; give --sender qtcp_plus or --queue deep_blue_plus, or --tune OPTION=LOW:HIGH"
    )

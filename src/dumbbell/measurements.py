"""What one run measured, as data. `result.Result` adds the methods that draw and save it."""

import dataclasses
import functools
import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.typing import NDArray

from dumbbell.interface.policy import Policy
from dumbbell.scenario import Scenario
from dumbbell.version import __version__

if TYPE_CHECKING:
    import polars as pl

FORMAT = 2  # format 1 stored a regret with equal shares of each link, and no term for drops
Columns: TypeAlias = dict[str, NDArray[Any]]


@dataclass(slots=True)
class FlowResult:
    sender: str
    goodput_mbps: float | None
    delivered_bytes: int
    retransmits: int
    timeouts: int
    rtt_mean_ms: float | None
    rtt_p50_ms: float | None
    rtt_p95_ms: float | None
    rtt_p99_ms: float | None
    completion_s: float | None  # from the first send to the last ACK; the mean, for short flows
    active_s: float  # how long the flow was active after the warm-up
    completion_by_size: list[dict[str, Any]] | None = None  # for a stream of short flows

    # Regret and its terms. Results of format 1 have none of the fields from here on.
    regret: float | None = None
    fair_goodput_mbps: float | None = None
    base_rtt_ms: float | None = None  # includes any scheduled delay, averaged over RTT samples
    drop_fraction: float | None = None  # the share of its packets that queues dropped

    # For a flow of datagrams
    delay_mean_ms: float | None = None  # one way
    delay_p99_ms: float | None = None
    jitter_ms: float | None = None  # the mean change of that delay from one datagram to the next
    loss_fraction: float | None = None  # the share dropped by queues or lost on the wire

    name: str | None = None  # as its `[[flow]]` table gives it
    app: dict[str, Any] | None = None  # what its user felt, for any application but `bulk`


@dataclass(slots=True)
class LinkResult:
    queue: str
    capacity_mbps: float
    utilization: float | None
    packets: int
    queue_delay_mean_ms: float | None
    queue_delay_p95_ms: float | None
    drop_fraction: float | None
    mark_fraction: float | None


@dataclass
class Details:
    """The data that the JSON leaves out. Percentiles are the 0th to the 100th, or NaN."""

    rtt_percentiles_ms: NDArray[Any]  # a row for each flow
    queue_delay_percentiles_ms: NDArray[Any]  # a row for each link
    flow_series: Columns = field(default_factory=dict)
    link_series: Columns = field(default_factory=dict)
    transfers: Columns = field(default_factory=dict)  # each short flow
    flow_policies: dict[int, Policy] = field(default_factory=dict)  # what learners ended with
    link_policies: dict[int, Policy] = field(default_factory=dict)


@dataclass
class Measurements:
    """One run's figures, series and learned policies."""

    scenario: Scenario = field(repr=False)
    goodput_mbps: float
    jain: float | None
    regret: float | None
    engine_cpu_s: float
    flows: list[FlowResult] = field(repr=False)
    links: list[LinkResult]
    details: Details = field(repr=False, compare=False)
    version: str = field(default=__version__, repr=False)  # of the release that ran it
    emulator: dict[str, Any] | None = field(default=None, repr=False)  # only for real traffic
    format: int = field(default=FORMAT, repr=False)  # says which definition `regret` follows

    @property
    def seed(self) -> int:
        return int(self.settings["seed"])

    @property
    def settings(self) -> dict[str, Any]:
        """The scenario as plain data, with every default filled in."""
        return dict(json.loads(self._settings_text))  # a copy, which the caller may change

    @functools.cached_property
    def _settings_text(self) -> str:
        """Kept because a report asks many times, and thousands of tables take long to write out."""
        return json.dumps(self.scenario.to_dict())

    def to_dict(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "format": self.format,
            "version": self.version,
            "seed": settings["seed"],
            "scenario": settings,
            "goodput_mbps": self.goodput_mbps,
            "jain": self.jain,
            "regret": self.regret,
            "engine_cpu_s": self.engine_cpu_s,
            "flows": [_plain(flow) for flow in self.flows],
            "links": [_plain(link) for link in self.links],
            **({"emulator": self.emulator} if self.emulator else {}),
        }

    @property
    def flow_table(self) -> "pl.DataFrame":
        """A row for each flow."""
        return _table("flow", self.flows)

    @property
    def link_table(self) -> "pl.DataFrame":
        """A row for each link."""
        return _table("link", self.links)

    @property
    def flow_series(self) -> "pl.DataFrame":
        """A row for each time and flow."""
        return as_frame(self.details.flow_series)

    @property
    def link_series(self) -> "pl.DataFrame":
        """A row for each time and link."""
        return as_frame(self.details.link_series)

    @property
    def short_flows(self) -> "pl.DataFrame":
        """A row for each short flow that began in the measured time."""
        return as_frame(self.details.transfers)


def as_frame(columns: Columns) -> "pl.DataFrame":
    """The columns as a Polars frame, with null in place of NaN."""
    import polars as pl

    return pl.DataFrame(columns, nan_to_null=True)


def _table(owner: str, rows: list[Any]) -> "pl.DataFrame":
    import polars as pl

    plain = [_plain(row) for row in rows]
    for row in plain:
        row |= {f"app.{name}": value for name, value in (row.pop("app", None) or {}).items()}
    types = {"name": pl.String} if owner == "flow" else {}
    frame = pl.DataFrame(plain, schema_overrides=types, infer_schema_length=None)
    frame = frame.drop("completion_by_size", strict=False).cast({pl.Null: pl.Float64})
    return frame.select(pl.int_range(pl.len()).alias(owner), pl.all())


def _plain(row: Any) -> dict[str, Any]:
    return {column.name: getattr(row, column.name) for column in dataclasses.fields(row)}

"""Fill a `LinkState` record from a scenario's link."""

import math

from dumbbell.native.records import address_of, new
from dumbbell.runtime.binding import Binding, hooks_of
from dumbbell.scenario import Scenario
from dumbbell.scenario.link import TimedBursts
from dumbbell.sim.link import LinkState
from dumbbell.sim.memory import Arrays

UNLIMITED = 1 << 60


class LinkSetup:
    """Owns a link's record and all that the record points to. Call `link.start` on it next."""

    def __init__(self, scenario: Scenario, index: int) -> None:
        spec = self.spec = scenario.link[index]
        self.profile = spec.profile(scenario.duration, scenario.stream("link", index, "rates"))
        self.binding = Binding(spec.queue, spec.queue_options)
        self._arrays = Arrays()
        link = self.record = new(LinkState, hooks=address_of(self.binding.hooks))
        link.has_hooks = bool(hooks_of(spec.queue))
        link.measure_from = scenario.warmup
        link.backlog.random.state = scenario.stream("link", index, "queue")
        link.backlog.reward = link.backlog.action = math.nan
        link.wire.loss_random.state = scenario.stream("link", index, "loss")
        link.wire.jitter_random.state = scenario.stream("link", index, "jitter")
        link.wire.late_random.state = scenario.stream("link", index, "reorder")
        link.wire.bursts.random.state = scenario.stream("link", index, "bursts")
        link.overhead = int(spec.overhead)
        self._fill_policer()
        self._fill_service()
        self._fill_buffer(scenario, index)
        self._fill_wire()

    def _fill_service(self) -> None:
        service, profile = self.record.service, self.profile
        self._arrays.cycle(service.cycle, profile.ends, profile.values)
        service.byte_time = 8 / self.spec.rate if self.spec.rate else 0.0
        service.in_bursts = profile.in_bursts
        service.lap_bytes = profile.lap_bytes
        service.credit = profile.values[0]

    def _fill_buffer(self, scenario: Scenario, index: int) -> None:
        link, q = self.record, self.record.backlog
        q.rate = self.profile.mean_rate
        q.limit_bytes, q.mtu = scenario.buffer_and_mtu(index, q.rate)
        q.limit_packets = q.limit_bytes / q.mtu
        amount, unit = self.spec.buffer
        link.max_packets = int(amount) if unit == "p" else UNLIMITED
        link.max_bytes = UNLIMITED if unit == "p" else int(q.limit_bytes)

    def _fill_policer(self) -> None:
        bucket = self.record.policer
        if policer := self.spec.policer:
            self.record.has_policer = True
            bucket.rate = policer.rate / 8
            bucket.tokens = bucket.depth = policer.burst

    def _fill_wire(self) -> None:
        wire, spec = self.record.wire, self.spec
        wire.loss, wire.jitter = spec.loss, spec.jitter
        if isinstance(bursts := spec.burst_loss, TimedBursts):
            wire.bursts.mean_good = bursts.every - bursts.length
            wire.bursts.mean_bad, wire.bursts.loss = bursts.length, bursts.loss
            wire.bursts.bad = True  # it switches at time 0, so the run begins in the good state
        elif bursts:
            wire.bursts.to_bad, wire.bursts.to_good = bursts.enter, bursts.leave
            wire.bursts.loss = bursts.loss
        if spec.reorder:
            wire.late_share, wire.late_by = spec.reorder.share, spec.reorder.by
        if losses := spec.losses():
            self._arrays.cycle(wire.losses, losses.ends, losses.values)
        if delays := spec.delays():
            self._arrays.cycle(wire.delays, delays.ends, delays.values)
        wire.lossy = bool(spec.loss or bursts or losses)
        wire.reorders = wire.late_share > 0.0
        wire.delaying = bool(spec.jitter or delays)

"""A link: a policer, a buffer managed by a queue algorithm, a transmitter, and then a wire.

It knows nothing of TCP or of the event loop. Its host calls `arrive` for each packet, `finish`
and then `serve` at `link.due`, `serve` after an arrival if the link is not busy, and `fire_timer`
at `link.backlog.timer`. Packets that do not survive are left in `discarded` for the host to take.

`finish` hands over packets in the order in which they leave the wire. A packet that is to be
reordered waits inside the link, so a host needs only a first-in first-out line after it.
"""

import math

from dumbbell.interface import CE, DROP, MARK, MAX_BANDS, NOT_ECT, PASS, Backlog, Random, uniform
from dumbbell.interface.queue import is_sane
from dumbbell.native.allocator import Allocator, allocate
from dumbbell.native.primitives import Hook, invoke, item_size, likely, unlikely
from dumbbell.native.records import NULL, Record, Ref, Span, at
from dumbbell.runtime.binding import HookTable, blame, reset_state
from dumbbell.sim import histogram
from dumbbell.sim.histogram import Histogram, PendingDelays, Percentiles
from dumbbell.sim.packets import Frame, FrameList, Pool, pop, push
from dumbbell.sim.service import Cycle, Service, finish_at, ready_at, value_at

MIN_TIMER_GAP = 1e-6  # so that a timer which is always due cannot stop the clock
TOKEN_ROUNDING = 1e-3  # bytes: a flow at exactly the policer's rate must pass


class LinkTotals(Record):
    """Counts since the start of the run."""

    arrivals: int
    drops: int  # by the policer or the queue
    marks: int
    served: int  # taken from the queue to be sent
    wait: float  # the sum of their sojourn times
    packets: int  # sent whole
    bytes: int  # with each packet's overhead
    lost: int  # on the wire


class TokenBucket(Record):
    rate: float  # bytes a second
    depth: float
    tokens: float
    filled_at: float


class Bursts(Record):
    """Gilbert-Elliott loss: a good and a bad state, which change by the clock or by the packet."""

    bad: bool
    loss: float  # in the bad state
    mean_good: float  # this and the next are in seconds; 0 unless the clock changes the state
    mean_bad: float
    switch_at: float
    random: Random
    to_bad: float  # this and the next are probabilities for each packet
    to_good: float


class Wire(Record):
    """Loss, reordering and delay after the transmitter, in that order."""

    lossy: bool
    delaying: bool
    reorders: bool
    late_share: float
    late: FrameList  # packets held back so that others overtake them, in order of `due`
    late_by: float
    loss: float
    jitter: float
    delays: Cycle  # may be empty
    last_exit: float
    loss_random: Random
    jitter_random: Random
    late_random: Random
    losses: Cycle  # on top of `loss`; may be empty
    bursts: Bursts


class LinkState(Record):
    due: float  # when to call `finish` and `serve`
    transmitter_due: float  # when the packet being sent has left, or the next one can start
    sending: Ref[Frame]
    overhead: int  # bytes that each packet takes of the capacity, besides its own
    has_policer: bool
    policer: TokenBucket
    discarded: FrameList
    has_hooks: bool  # false for droptail
    hooks: Ref[HookTable]
    state: int
    max_packets: int
    max_bytes: int
    measure_from: float
    bands: Span[FrameList]
    totals: LinkTotals
    service: Service
    wire: Wire
    backlog: Backlog
    at_warmup: LinkTotals
    allocator: Ref[Allocator]
    recent_waits: PendingDelays  # `flush_waits` moves these to `waits`
    waits: Histogram
    percentiles: Percentiles


def start(pool: Pool, link: LinkState) -> None:
    link.allocator = pool.allocator
    link.bands.length = MAX_BANDS if link.hooks.select.address else 1
    link.bands.address = allocate(pool.allocator, link.bands.length * item_size(link.bands))
    link.state = allocate(pool.allocator, link.hooks.state_size)
    reset_state(link.hooks, link.state)
    link.due = link.transmitter_due = math.inf
    link.backlog.timer = math.inf
    ask(link, link.hooks.start)


def ask(link: LinkState, hook: Hook) -> int:
    if not (link.has_hooks and hook.address):
        return 0
    answer = invoke(hook, link.hooks.options, link.state, link.backlog)
    if not is_sane(link.backlog):
        blame(link.hooks, link.backlog)
    return answer


def survives(link: LinkState, hook: Hook, frame: Frame) -> bool:
    """Ask the algorithm for its verdict, and apply a mark."""
    if not (link.has_hooks and hook.address):
        return True
    packet = frame.packet
    verdict = invoke(hook, link.hooks.options, link.state, link.backlog, packet)
    if not (
        is_sane(link.backlog) & (PASS <= verdict <= DROP) & (0 <= packet.band < link.bands.length)
    ):
        blame(link.hooks, link.backlog)
    if verdict == MARK and packet.ecn != NOT_ECT:
        packet.ecn = CE
        return True
    return verdict == PASS


def drop(link: LinkState, frame: Frame) -> None:
    link.totals.drops += 1
    frame.lost_on_wire = False
    push(link.discarded, frame)


def take_head(link: LinkState, chooser: Hook) -> Frame:
    q = link.backlog
    band = ask(link, chooser)
    if link.has_hooks and not (0 <= band < link.bands.length and link.bands[band].head):
        blame(link.hooks, q)
    line = link.bands[band]
    frame = pop(line)
    q.packets -= 1
    q.bytes -= frame.packet.size
    q.band_bytes[band] -= frame.packet.size
    if likely(line.head):
        q.band_oldest[band] = line.head.packet.arrived_at
    return frame


def tokens_at(bucket: TokenBucket, now: float) -> float:
    return min(bucket.tokens + (now - bucket.filled_at) * bucket.rate, bucket.depth)


def conforms(bucket: TokenBucket, size: int, now: float) -> bool:
    """Take a packet's tokens, if the bucket has them all."""
    bucket.tokens, bucket.filled_at = tokens_at(bucket, now), now
    if bucket.tokens < size - TOKEN_ROUNDING:
        return False
    bucket.tokens -= size
    return True


def arrive(link: LinkState, frame: Frame, now: float) -> None:
    q, packet, hooks = link.backlog, frame.packet, link.hooks
    link.totals.arrivals += 1
    packet.arrived_at = now
    packet.band = 0
    if link.has_hooks:
        frame.was_marked = packet.ecn == CE
    q.now = now
    if link.has_policer and not conforms(link.policer, packet.size, now):
        drop(link, frame)
        return
    full = q.packets >= link.max_packets or q.bytes + packet.size > link.max_bytes
    q.full = full
    evicts = link.has_hooks and hooks.evict.address != 0
    if not survives(link, hooks.on_arrival, frame) or (full and not evicts):
        drop(link, frame)
        return
    band = packet.band if link.has_hooks else 0
    line = link.bands[band]
    if unlikely(not line.head):
        q.band_oldest[band] = now
    push(line, frame)
    q.packets += 1
    q.bytes += packet.size
    q.band_bytes[band] += packet.size
    while unlikely(full):
        drop(link, take_head(link, hooks.evict))
        full = q.packets > link.max_packets or q.bytes > link.max_bytes


def serve(link: LinkState, now: float) -> None:
    """Start sending the next packet if the transmitter is free, and set `link.due`."""
    if not link.sending:
        link.transmitter_due = send_next(link, now)
    link.due = link.transmitter_due
    if link.wire.reorders and link.wire.late.head:
        link.due = min(link.due, link.wire.late.head.due)


def send_next(link: LinkState, now: float) -> float:
    """Returns when the transmitter next needs attention."""
    q = link.backlog
    q.now = now
    while likely(q.packets):
        q.busy = True
        ready = ready_at(link.service, now)
        if unlikely(ready > now):
            return ready
        frame = take_head(link, link.hooks.select)
        if not survives(link, link.hooks.on_departure, frame):
            drop(link, frame)
            continue
        packet = frame.packet
        q.sojourn = now - packet.arrived_at
        q.sent_bytes += packet.size
        if link.has_hooks:
            link.totals.marks += (packet.ecn == CE) & (not frame.was_marked)
        link.totals.served += 1
        link.totals.wait += q.sojourn
        if likely(now >= link.measure_from):
            histogram.add_wait(link.allocator, link.waits, link.recent_waits, q.sojourn)
        link.sending = frame
        return finish_at(link.service, now, float(packet.size + link.overhead))
    if q.busy:
        q.busy = False
        ask(link, link.hooks.on_idle)
    return math.inf


def flush_waits(link: LinkState) -> None:
    histogram.flush_waits(link.allocator, link.waits, link.recent_waits)


def find_percentiles(link: LinkState) -> None:
    flush_waits(link)
    histogram.summarise(link.waits, link.percentiles)


def finish(link: LinkState, now: float) -> Frame:
    """The packet that has just left, with `due` set to its exit from the wire. May be null."""
    wire = link.wire
    if wire.reorders and wire.late.head and wire.late.head.due < link.transmitter_due:
        frame = pop(wire.late)
    else:
        frame = end_transmission(link, now)
    if frame:
        frame.due = exit_time(wire, frame, now) if wire.delaying else now
    return frame


def end_transmission(link: LinkState, now: float) -> Frame:
    """The packet that was being sent, or null if there was none or it is lost or held back."""
    frame, wire = link.sending, link.wire
    if unlikely(not frame):
        return frame
    link.sending = NULL
    link.totals.packets += 1
    link.totals.bytes += frame.packet.size + link.overhead
    if wire.lossy and is_lost(wire, now):
        link.totals.lost += 1
        frame.lost_on_wire = True
        push(link.discarded, frame)
        return at(Frame, 0)
    if wire.reorders and uniform(wire.late_random) < wire.late_share:
        frame.due = now + wire.late_by
        push(wire.late, frame)
        return at(Frame, 0)
    return frame


def is_in_burst(wire: Wire, now: float) -> bool:
    """Bursts by the clock have their own random stream, so every sender meets the same ones."""
    bursts = wire.bursts
    if bursts.mean_bad > 0.0:
        while bursts.switch_at <= now:
            bursts.bad = not bursts.bad
            mean = bursts.mean_bad if bursts.bad else bursts.mean_good
            bursts.switch_at -= mean * math.log(1.0 - uniform(bursts.random))
    elif bursts.to_bad > 0.0:
        chance = bursts.to_good if bursts.bad else bursts.to_bad
        if uniform(wire.loss_random) < chance:
            bursts.bad = not bursts.bad
    return bursts.bad


def is_lost(wire: Wire, now: float) -> bool:
    loss = wire.bursts.loss if is_in_burst(wire, now) else wire.loss
    if wire.losses.ends.length:
        loss += (1.0 - loss) * value_at(wire.losses, now)
    return uniform(wire.loss_random) < loss


def exit_time(wire: Wire, frame: Frame, now: float) -> float:
    delay = wire.jitter * uniform(wire.jitter_random)
    if wire.delays.ends.length:
        scheduled = value_at(wire.delays, now)
        delay += scheduled
        frame.scheduled_delay += scheduled
    wire.last_exit = max(wire.last_exit, now + delay)  # packets keep their order
    return wire.last_exit


def fire_timer(link: LinkState, now: float) -> None:
    q = link.backlog
    q.now = now
    q.timer = math.inf
    ask(link, link.hooks.on_timer)
    q.timer = max(q.timer, now + MIN_TIMER_GAP)

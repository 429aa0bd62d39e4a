"""Readings between events: the totals at the end of the warm-up, the series and percentiles."""

import math

from dumbbell.native.primitives import copy, rarely
from dumbbell.native.records import address_of
from dumbbell.sim import fair_share, histogram
from dumbbell.sim.link import LinkState, find_percentiles, tokens_at
from dumbbell.sim.tcp.state import FlowState
from dumbbell.sim.world import FlowSeries, LinkSample, World


def next_sample(world: World) -> float:
    more = world.samples < world.sample_times.length
    return world.sample_times[world.samples] if more else math.inf


def next_time(world: World) -> float:
    return min(next_sample(world), math.inf if world.warm else world.stack.measure_from)


@rarely
def observe(world: World, now: float) -> None:
    flows, ports = world.flows, world.ports
    if not world.warm and now >= world.stack.measure_from:
        world.warm = True
        fair_share.advance(world.fluid, now + fair_share.INSTANT)
        for i in range(flows.length):
            copy(flows[i].at_warmup, flows[i].totals)
            fair_share.end_warmup(world.fluid.claims[i], flows[i].totals.delivered)
        for i in range(ports.length):
            copy(ports[i].link.at_warmup, ports[i].link.totals)
            fair_share.set_tokens(world.fluid.links[i], unspent_tokens(ports[i].link, now))
    if now >= next_sample(world):
        began = world.sample_times[world.samples - 1] if world.samples else 0.0
        length = next_sample(world) - began
        for i in range(flows.length):
            sample_flow(flows[i], world.flow_series, world.samples * flows.length + i, length)
        for i in range(ports.length):
            sample_link(ports[i].link, world.link_samples[world.samples * ports.length + i])
        world.samples += 1


def unspent_tokens(link: LinkState, now: float) -> float:
    """What the policer would let through at once, and what it has let through that is unsent."""
    sending = link.sending.packet.size if link.sending else 0
    return tokens_at(link.policer, now) + link.backlog.bytes + sending


def sample_flow(flow: FlowState, series: FlowSeries, row: int, length: float) -> None:
    totals, before, tcp = flow.totals, flow.at_sample, flow.socket
    rtt_sum, rtt_count = totals.rtt_sum - before.rtt_sum, totals.rtt_count - before.rtt_count
    series.goodput_mbps[row] = 8e-6 * (totals.delivered - before.delivered) / length
    series.rtt_ms[row] = 1e3 * rtt_sum / rtt_count if rtt_count else math.nan
    series.retransmits[row] = totals.retransmits - before.retransmits
    copy(before, totals)
    if tcp and tcp.id >= 0 and address_of(tcp.flow) == address_of(flow):
        c = tcp.c
        series.cwnd_bytes[row] = c.cwnd if flow.group.reliable else math.nan
        series.pacing_mbps[row] = 1e-6 * c.pacing_rate
        series.reward[row], series.action[row] = c.reward, c.action
        series.migrations[row] = c.migrations
    else:
        series.cwnd_bytes[row] = series.pacing_mbps[row] = math.nan
        series.reward[row] = series.action[row] = series.migrations[row] = math.nan


def sample_link(link: LinkState, sample: LinkSample) -> None:
    q = link.backlog
    copy(sample.totals, link.totals)
    sample.backlog = q.packets
    sample.probability, sample.reward, sample.action = q.probability, q.reward, q.action


@rarely
def summarise_flow(world: World, flow: FlowState) -> None:
    histogram.flush(world.stack.pool.allocator, flow.queueing, flow.batch)
    histogram.summarise(flow.queueing, flow.percentiles)


def summarise(world: World) -> None:
    for i in range(world.flows.length):
        if world.flows[i].queueing.count or world.flows[i].batch.count:
            summarise_flow(world, world.flows[i])
    for i in range(world.ports.length):
        find_percentiles(world.ports[i].link)

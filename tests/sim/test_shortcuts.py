"""The engine's shortcuts change no result."""

import math

import pytest
from support import network

import dumbbell
from dumbbell.native.records import LINE, layout
from dumbbell.runtime import catalog
from dumbbell.runtime.binding import Binding
from dumbbell.scenario import load_scenario
from dumbbell.sim.simulation import Simulation
from dumbbell.sim.summary import summarise
from dumbbell.sim.tcp import rate
from dumbbell.sim.tcp.state import FlowState

CROWDED = {"link": {"buffer": "20p"}, "count": 60, "start_jitter": "1s"}


def figures(simulation):
    simulation.advance(simulation.scenario.duration)
    return summarise(simulation).to_dict() | {"engine_cpu_s": None}


@pytest.mark.parametrize("seed", range(4))
def test_timers_beyond_the_horizon_still_fire_on_time(seed):
    scenario = load_scenario(network("8s", **CROWDED), {"seed": seed})
    without = Simulation(scenario)
    without.world.horizon.time = math.inf
    expected = figures(without)
    assert sum(flow["timeouts"] for flow in expected["flows"]) > 50
    assert figures(Simulation(scenario)) == expected


@pytest.mark.parametrize("sender", sorted(set(catalog.built_in("sender")) - {"udp"}))
def test_rate_samples_are_skipped_only_for_a_sender_that_ignores_them(monkeypatch, sender):
    scenario = load_scenario(network("2s", sender=sender, count=3, link={"buffer": "20p"}))
    usual = figures(Simulation(scenario))
    monkeypatch.setattr(Binding, "may_read", lambda *_: True)
    assert figures(Simulation(scenario)) == usual


def test_newreno_skips_rate_samples_but_a_users_sender_never_does():
    @dumbbell.sender
    class Fixed:
        def on_ack(o, s, c, ack):
            c.cwnd = 10 * c.mss

    def may_read(sender):
        return Binding(sender, sender.options()).may_read(rate.ACK_FIELDS)

    assert may_read(Fixed)
    assert not may_read(catalog.resolve("sender", "newreno"))


def test_prefetching_changes_nothing():
    scenario = load_scenario(network("3s", sender="bbr", **CROWDED))
    always = Simulation(scenario)
    always.world.stack.cached_packets = -1
    assert figures(always) == figures(Simulation(scenario))


def test_each_flows_record_begins_a_cache_line():
    assert layout(FlowState).size % LINE == 0
    assert Simulation(load_scenario(network(count=3))).flows.ctypes.data % LINE == 0

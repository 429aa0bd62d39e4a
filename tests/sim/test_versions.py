"""A lesser version of the event loop is used only where it does what the full one does."""

import pytest
from support import network

from dumbbell.scenario import load_scenario
from dumbbell.sim.simulation import Simulation
from dumbbell.sim.summary import summarise

FEATURES = [
    {"sack": False},
    {"app": "ping"},
    {"on": "1s", "off": "1s"},
    {"sender": "udp", "sender_options": {"rate": "1Mbps"}},
    {"link": {"loss": 0.01}},
    {"link": {"jitter": "1ms"}},
    {"link": {"reorder": {"share": 0.1, "by": "2ms"}}},
    {"link": {"policer": {"rate": "1Mbps", "burst": "30kB"}}},
]


def figures(simulation):
    simulation.advance(simulation.scenario.duration)
    return summarise(simulation).to_dict() | {"engine_cpu_s": None}


@pytest.mark.parametrize("sender", ["newreno", "bbr", "dctcp"])
@pytest.mark.parametrize("queue", ["droptail", "fq_codel"])
def test_all_versions_give_the_same_result(monkeypatch, sender, queue):
    link = {"queue": queue, "buffer": "30p"}
    scenario = load_scenario(network("5s", link=link, sender=sender, count=20, stop="4s"))
    chosen = Simulation(scenario)
    assert chosen.version == ("one drop-tail link" if queue == "droptail" else "one link")
    expected = figures(chosen)
    for version in ("one link", "any network"):
        monkeypatch.setattr(Simulation, "version", version)
        assert figures(Simulation(scenario)) == expected


@pytest.mark.parametrize("feature", FEATURES, ids=str)
def test_any_other_feature_takes_the_full_version(feature):
    assert Simulation(load_scenario(network("2s", **feature))).version == "any network"

"""A lesser version of the event loop is used only where it does what the full one does."""

import pytest
from support import network

from dumbbell.scenario import load_scenario
from dumbbell.sim.simulation import Simulation
from dumbbell.sim.summary import summarise

LINK = {"rate": "20Mbps", "buffer": "30p"}
LOSSY = LINK | {"loss": 0.01}
PATHS = [
    ("one drop-tail link", [LINK]),
    ("one link with a queue algorithm", [LINK | {"queue": "fq_codel"}]),
    ("one link with impairments", [LOSSY]),
    ("one link with impairments", [LINK | {"jitter": "1ms", "queue": "pie"}]),
    ("one link with impairments", [LINK | {"reorder": {"share": 0.1, "by": "2ms"}}]),
    ("one link with impairments", [LINK | {"policer": {"rate": "5Mbps", "burst": "30kB"}}]),
    ("several links", [LINK | {"queue": "codel"}, LINK]),
]
FEATURES = [
    {"sack": False},
    {"app": "ping"},
    {"on": "1s", "off": "1s"},
    {"sender": "udp", "sender_options": {"rate": "1Mbps"}},
]


def figures(simulation):
    simulation.advance(simulation.scenario.duration)
    return summarise(simulation).to_dict() | {"engine_cpu_s": None}


@pytest.mark.parametrize("sender", ["newreno", "bbr", "dctcp"])
@pytest.mark.parametrize(("version", "links"), PATHS)
def test_each_version_gives_the_full_ones_result(sender, version, links):
    scenario = load_scenario(network("5s", sender=sender, count=20, stop="4s") | {"link": links})
    chosen, full = Simulation(scenario), Simulation(scenario)
    full.version = "any network"
    assert chosen.version == version
    assert figures(chosen) == figures(full)


@pytest.mark.parametrize("feature", FEATURES, ids=str)
def test_any_other_feature_takes_the_full_version(feature):
    assert Simulation(load_scenario(network("2s", **feature))).version == "any network"


def test_several_links_with_an_impairment_take_the_full_version():
    assert Simulation(load_scenario(network() | {"link": [LINK, LOSSY]})).version == "any network"

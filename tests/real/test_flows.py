"""A scenario's own flows, as the kernel's TCP."""

import json
import time
import types

import numpy as np
import pytest
from real_traffic import need_bpf, need_namespaces
from support import MSS, network

import dumbbell
from dumbbell.cli import execute
from dumbbell.emulator import congestion
from dumbbell.emulator.run import SpoiledError, emulate
from dumbbell.errors import InputError

ANY = 100.0  # seconds of lateness


def test_the_command_gives_the_result_and_report_of_a_simulation(tmp_path, capsys):
    need_namespaces()
    flags = ["--duration", "2s", "--warmup", "1s", "--rate", "10Mbps", "--tolerance", "100s"]
    assert execute(["emulate", *flags, "--json", "--out", str(tmp_path)]) == 0
    real = json.loads(capsys.readouterr().out)
    simulated = dumbbell.run(duration="2s", warmup="1s", rate="10Mbps").to_dict()
    assert real.keys() - simulated.keys() == {"emulator"}
    assert real["scenario"] == simulated["scenario"]
    assert real["flows"][0].keys() == simulated["flows"][0].keys()
    link = real["links"][0]
    assert link["utilization"] > 0.6
    assert real["goodput_mbps"] == pytest.approx(10 * link["utilization"] * MSS / 1500, rel=0.05)
    assert real["flows"][0]["rtt_mean_ms"] > 40 + 0.5 * link["queue_delay_mean_ms"]
    assert (tmp_path / "report.html").exists()
    assert dumbbell.load_result(tmp_path).flow_series["cwnd_bytes"].max() > 10 * MSS


def test_where_a_sender_runs_is_said_once(caplog):
    flows = dumbbell.load_scenario(network(flows=[{"sender": "copa"}, {}, {"sender": "copa"}])).flow
    ours = congestion.Control("db_1", types.SimpleNamespace(place="in the kernel"))
    with caplog.at_level("INFO", "dumbbell"):
        congestion.announce(flows, [ours, congestion.Control("reno"), ours])
    assert caplog.messages == ["copa runs in the kernel."]


def test_each_flow_has_its_own_round_trip_size_start_and_stop():
    need_namespaces()
    flows = [
        {"rtt": "10ms", "size": "300kB", "segment_size": "500B"},
        {"rtt": "100ms", "size": "40kB", "start": "1s", "initial_window": 40},
        {"rtt": "20ms", "stop": "0.5s"},
        {"rtt": "10ms", "size": "5kB", "arrivals": "30/s", "stop": "1s"},
    ]
    result = emulate(network("2.5s", link={"buffer": "1000p"}, flows=flows), tolerance=ANY)
    small, distant, stopped, stream = result.flows
    assert (small.delivered_bytes, distant.delivered_bytes) == (300_000, 40_000)
    assert result.links[0].packets > 600 + (stopped.delivered_bytes + 40_000) / MSS
    assert 0.1 < distant.completion_s < 0.2 + 1e-3 * distant.rtt_p99_ms  # not three round trips
    assert result.details.rtt_percentiles_ms[0, 0] < 100 < distant.rtt_p50_ms
    assert 0 < stopped.active_s < 2
    (sizes,) = stream.completion_by_size
    assert sizes["completed"] == sizes["started"] == stream.delivered_bytes / 5000 > 10


def test_aggregated_acks_wait_for_their_batch():
    need_namespaces()
    scenario = network("0.8s", rtt="10ms", ack_aggregation="100ms", size="100kB")
    assert emulate(scenario, tolerance=ANY).flows[0].rtt_p50_ms > 80


def test_losses_are_resent_and_counted_once():
    need_namespaces()
    scenario = network("2s", link={"loss": 0.03}, rtt="4ms", size="300kB")
    (flow,) = emulate(scenario, tolerance=ANY).flows
    assert flow.delivered_bytes == 300_000
    assert flow.retransmits > 0


def test_tcp_answers_real_marks_without_a_loss():
    need_namespaces()
    link = {"queue": "codel", "rate": "5Mbps", "buffer": "1000p"}
    result = emulate(network("2s", link=link, rtt="10ms", ecn=True), tolerance=ANY)
    assert 0 < result.links[0].mark_fraction < 0.2
    assert result.links[0].drop_fraction < 0.002  # a probe may be sent, and is not ECN-capable


@pytest.mark.parametrize("sender", ["qtcp_plus", "qtcp"])
def test_a_learner_carries_the_flows(sender):
    need_namespaces()
    need_bpf()
    result = emulate(network("1.2s", "0.4s", sender=sender, rtt="20ms"), tolerance=ANY)
    assert result.flows[0].goodput_mbps > 2
    assert np.isfinite(result.details.flow_series["action"]).any()
    assert result.details.flow_policies[0].algorithm == sender


def test_a_late_run_fails_and_keeps_its_figures():
    need_namespaces()
    with pytest.raises(SpoiledError, match="ms late") as caught:
        emulate(network("0.5s"), tolerance=1e-9)
    assert caught.value.result.emulator["spoiled"]


def test_flows_whose_writer_is_held_up_spoil_the_run():
    need_namespaces()
    scenario = network("1.2s", link={"rate": "100Mbps"}, rtt="4ms")
    with pytest.raises(SpoiledError, match="the flows waited"):
        emulate(scenario, tolerance=ANY, progress=lambda _: time.sleep(0.4))


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"flow.0.sack": False}, "flow.0.sack"),
        ({"flow.0.delayed_ack": False}, "flow.0.delayed_ack"),
        ({"flow": [{"on": "1s", "off": "1s", "arrivals": "1/s", "size": "1MB"}]}, "flow.0.on"),
        ({"flow.0.segment_size": "20kB"}, "flow.0.segment_size"),
        ({"link": [{"rate": "1Mbps"}, {"rate": "100Gbps"}]}, "link.1"),
        ({"sender": "dctcp"}, "flow.0.sender"),
        ({"rate": "100Gbps"}, "link.0"),
        ({"rtt": "10us"}, "flow.0.rtt"),
        ({"flows": 5000}, "flow"),
    ],
)
def test_what_cannot_be_emulated_is_refused_by_name(change, key):
    with pytest.raises(InputError, match=f"^{key}: the emulator cannot"):
        emulate(**change)

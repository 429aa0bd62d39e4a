"""Applications, datagrams, limits and several links, as real traffic."""

import struct
from pathlib import Path

import pytest
from real_traffic import need_namespaces
from support import MSS, network

import dumbbell
from dumbbell.cli import execute
from dumbbell.errors import AlgorithmError
from dumbbell.interface import Application

ANY = 100.0  # seconds of lateness
LINE = [{"name": "down", "rate": "40Mbps", "buffer": "500p"}, {"name": "up", "rate": "8Mbps"}]
DOWN = {"path": ["down"], "ack_path": ["up"], "rtt": "20ms"}
UP = {"path": ["up"], "ack_path": ["down"], "rtt": "20ms"}
REQUESTS = """
from dumbbell.interface import Application, Record, send

class State(Record):
    sent: int

def ask(o, s, session):
    if s.sent < 5:
        s.sent += 1
        send(session, 1000)

def on_arrival(o, s, session, message):
    ask(o, s, session)

requests = Application(name="requests", state=State, start=ask, on_arrival=on_arrival)
"""

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _rights():
    need_namespaces()


def emulate(scenario, **changes):
    return dumbbell.emulate(scenario, tolerance=ANY, **changes)


def test_a_user_s_application_runs_in_both_hosts(tmp_path):
    (tmp_path / "requests.py").write_text(REQUESTS)
    scenario, app = network("1s", link={"rate": "1Mbps"}, rtt="20ms"), str(tmp_path / "requests.py")
    simulated, real = (host(scenario, app=app).flows[0] for host in (dumbbell.run, emulate))
    assert simulated.app["count"] == real.app["count"] == 5
    assert real.delivered_bytes == 5000
    one_way = 10 + 8e-3 * 1052
    assert simulated.app["delay_p50_ms"] == pytest.approx(one_way)
    assert one_way - 0.1 < real.app["delay_p50_ms"] < one_way + 10


def test_the_built_in_applications_share_a_line_with_a_link_each_way():
    page = {"objects": 7, "object_size": "10kB", "spread": 0, "think": "10s"}
    flows = [
        {
            "app": "chunks",
            "app_options": {"size": "200kB", "every": "0.3s"},
            "stop": "0.8s",
            **DOWN,
        },
        {"app": "web", "app_options": page, **DOWN},
        {"app": "ping", "app_options": {"every": "0.1s"}, "stop": "0.95s", **UP},
        {"app": "call", "app_options": {"fps": 10}, "sender": "udp", "stop": "0.95s", **UP},
        {"sender": "udp", "sender_options": {"rate": "1.2Mbps"}, "on": "495ms", "off": "9s", **UP},
    ]
    scenario = {"duration": "1.6s", "link": LINE, "flow": flows}
    result, simulated = emulate(scenario), dumbbell.run(scenario)
    chunks, web, ping, call, udp = result.flows
    assert (chunks.app["count"], chunks.delivered_bytes) == (3, 600_000)
    assert (web.app["count"], web.delivered_bytes) == (1, 70_000)
    assert ping.app["count"] == call.app["count"] == 10
    assert ping.app["delay_p50_ms"] > 20
    assert call.delivered_bytes == simulated.flows[3].delivered_bytes
    assert udp.delivered_bytes == 50 * MSS  # one every 10 ms
    assert udp.delay_mean_ms >= 10 + 1.5
    assert result.links[1].packets > 50 + 10 + 670_000 / MSS / 10  # the ACKs queue there too


def test_a_cap_a_window_and_a_pause_each_hold_a_flow_back():
    flows = [
        {"max_rate": "2Mbps", "rtt": "10ms"},
        {"receive_window": f"{10 * MSS}B", "rtt": "50ms"},
        {"on": "0.2s", "off": "9s", "max_rate": "4Mbps", "rtt": "10ms"},
    ]
    link = {"rate": "100Mbps", "buffer": "500p"}
    capped, windowed, paused = emulate(network("1.5s", "0.5s", link=link, flows=flows)).flows
    assert 1.5 < capped.goodput_mbps < 2.1
    assert 0.7 < windowed.goodput_mbps / (8e-6 * 10 * MSS / 0.05) < 1.06
    assert paused.delivered_bytes == 0


def bad_timer(o, s, session):
    session.timer = -1.0


def test_a_broken_application_is_named():
    with pytest.raises(AlgorithmError, match="'broken'"):
        emulate(network("1s", app=Application(name="broken", start=bad_timer)))


def packets(path):
    data, place = Path(path).read_bytes(), 24
    while place < len(data):
        seconds, nanoseconds, captured, size = struct.unpack_from("<4I", data, place)
        yield seconds + 1e-9 * nanoseconds, size
        place += 16 + captured


@pytest.mark.parametrize(("side", "least", "most"), [("near", 0, 0.05), ("far", 0.107, 0.2)])
def test_a_capture_shows_the_packets_as_one_side_sees_them(tmp_path, side, least, most):
    flags = ["--rate", "1Mbps", "--buffer", "20p", "--set", f"flow.0.size={10 * MSS}B"]
    flags += ["--duration", "0.4s", "--tolerance", "100s", "--pcap", side, "--out", str(tmp_path)]
    assert execute(["emulate", *flags]) == 0
    times = [time for time, size in packets(tmp_path / "capture.pcap") if size == 1500][:10]
    assert len(times) == 10
    assert least <= times[-1] - times[0] < most

import errno
import json

import pytest
from pytest import approx

import dumbbell

START = 1_900_000_000


def iperf3(rtts_ms, mbps=9.65, retransmits=0, protocol="TCP", end=None):
    intervals = []
    for second, rtt in enumerate(rtts_ms):
        total = {"start": second, "end": second + 1, "bits_per_second": mbps * 1e6, "sender": True}
        flow = {"sender": True, "rtt": rtt * 1000, "snd_cwnd": mbps * rtt * 125}
        intervals.append({"sum": total | {"retransmits": retransmits}, "streams": [flow]})
    start = {"test_start": {"protocol": protocol}, "timestamp": {"timesecs": START}}
    return {
        "start": start,
        "intervals": intervals,
        "end": end or {"sender_tcp_congestion": "cubic"},
    }


def irtt(rtts_ms, start):
    """Ten probes a second."""
    sent = ({"client": {"send": {"wall": start * 10**9 + i * 10**8}}} for i in range(len(rtts_ms)))
    delays = ({"rtt": rtt and rtt * 1e6} for rtt in rtts_ms)
    return {
        "round_trips": [{"timestamps": t, "delay": d} for t, d in zip(sent, delays, strict=True)]
    }


@pytest.fixture
def fitted(tmp_path):
    def fit(*contents):
        files = [tmp_path / f"{index}.txt" for index in range(len(contents))]
        for file, content in zip(files, contents, strict=True):
            file.write_text(content if isinstance(content, str) else json.dumps(content))
        outcome = dumbbell.fit(*files)
        assert outcome.ranges.draw(1)
        return outcome.scenario, outcome.path.findings

    return fit


def test_an_output_that_cannot_be_written_is_refused_before_any_reading(tmp_path, monkeypatch):
    def refuse(**_):
        raise OSError(errno.EROFS, "Read-only file system")

    (tmp_path / "unreadable.pcap").touch()
    monkeypatch.setattr("tempfile.TemporaryFile", refuse)
    with pytest.raises(dumbbell.InputError, match=r"cannot write to the folder .* Read-only"):
        dumbbell.fit(tmp_path / "unreadable.pcap", out=tmp_path / "new" / "path.toml")


def test_iperf3_alone_bounds_the_base_rtt_and_the_buffer(fitted):
    scenario, found = fitted(iperf3([60, 70, 80] * 3))
    assert scenario.link[0].rate == approx(10e6, rel=0.01)
    assert (found["rtt"].status, found["rtt"].value) == ("at most", approx(0.06))
    assert (found["buffer"].status, found["buffer"].value) == ("at least", approx(25e3, rel=0.01))


def test_probes_give_the_base_rtt_and_those_during_the_transfer_nothing_else(fitted):
    probes = irtt([40] * 50 + [60, None, 80] * 30, START - 5)
    scenario, found = fitted(iperf3([60, 70, 80] * 3), probes)
    assert (found["rtt"].status, scenario.flow[0].rtt) == ("measured", approx(0.04))
    assert str(scenario.link[0].buffer) == "33p"
    assert (scenario.link[0].loss, scenario.link[0].jitter, scenario.link[0].delays()) == (
        0,
        0,
        None,
    )


def test_a_transfer_with_no_queue_gives_loss_and_no_capacity(fitted):
    scenario, found = fitted(iperf3([50] * 9, mbps=2.3, retransmits=2))
    assert found["capacity"].status == "at least" and scenario.link[0].policer is None
    assert scenario.link[0].loss == approx(0.01, rel=0.02)


def test_more_loss_than_the_rate_allows_is_a_policer(fitted):
    scenario, _ = fitted(iperf3([50] * 9, retransmits=80))
    assert scenario.link[0].policer.rate == approx(10e6, rel=0.01) and scenario.link[0].loss == 0


@pytest.mark.parametrize(("lost", "status", "mbps"), [(50, "measured", 5), (1, "at least", 9.9)])
def test_udp_shows_the_capacity_only_by_overloading_it(fitted, lost, status, mbps):
    _, found = fitted(iperf3([0] * 5, protocol="UDP", end={"sum": {"lost_percent": lost}}))
    assert (found["capacity"].status, found["capacity"].value) == (status, approx(1e6 * mbps, 0.01))


def test_probes_alone_give_delay_and_loss(fitted):
    scenario, found = fitted(irtt([30] * 50 + [45] * 49 + [None], START))
    assert found["capacity"].status == "not shown"
    assert (scenario.flow[0].rtt, scenario.link[0].loss) == approx((0.03, 0.01))
    assert scenario.link[0].delays().values.max() == approx(0.015)


def test_traces_of_rates_and_of_delays_join(fitted):
    scenario, _ = fitted(
        "time_s,capacity_mbps\n0,2\n1,6\n2,0\n", "time_s,delay_ms\n0,5\n1,15\n2,0\n"
    )
    assert (scenario.link[0].expected_rate, scenario.link[0].delays().mean) == approx((4e6, 0.01))


def test_flow_sizes_are_named_as_no_path(fitted):
    with pytest.raises(dumbbell.InputError, match="flow sizes, which says nothing of a path"):
        fitted("size_bytes,cdf\n0,0\n1000,0.5\n90000,1\n")

import gzip
import json
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dumbbell.cli import execute
from dumbbell.errors import InputError
from dumbbell.experiments.run_hash import digest
from dumbbell.scenario import load_scenario
from dumbbell.traces.delays import DelayOptions, read_delays
from dumbbell.traces.reader import TraceOptions, read_trace
from dumbbell.traces.sizes import read_sizes
from dumbbell.traces.tools import read_measurements

MBPS = [3, 9, 6]  # for a second each


def as_json(value):
    return json.dumps(value, indent=1)


def interval(second, mbps, flows=1, **more):
    report = {"start": second, "end": second + 1, "bytes": mbps * 125_000, "sender": True}
    report |= {"bits_per_second": mbps * 1e6, "retransmits": second, **more}
    flow = {"sender": True, "rtt": 20_000 + 5000 * second, "snd_cwnd": 30_000}
    return {"sum": report, "streams": [flow] * flows}


def iperf3_text(tags=("[  5]",), rest="   2   10.0 KBytes"):
    rates = ["3.00 Mbits/sec", "9000 Kbits/sec", "6.00 Mbits/sec"]
    rows = [
        f"{tag}   {second}.00-{second + 1}.00  sec   366 KBytes  "
        f"{rate if tag == tags[-1] else '1.00 Mbits/sec'}{rest}\n"
        for second, rate in enumerate(rates)
        for tag in tags
    ]
    total = f"{tags[-1]}   0.00-3.00  sec  2.15 MBytes  6.00 Mbits/sec   receiver\n"
    return "[ ID] Interval   Transfer   Bitrate\n" + "".join(rows) + "- - - -\n" + total


def flent(results, **more):
    return as_json(
        {"metadata": {"STEP_SIZE": 1}, "x_values": [0, 1, 2, 3], "results": results, **more}
    )


INTERVALS = [interval(*step) for step in enumerate(MBPS)]
EVENTS = [("start", {}), *(("interval", data) for data in INTERVALS), ("end", {})]
GENET = {"timestamps": [0, 1, 2, 3], "bandwidths": [*MBPS, 1], "delays": [10, 25], "loss": 0.01}
ALPHARTC = [{"duration": 1000, "capacity": r * 1000, "rtt": 50, "loss": r / 100} for r in MBPS]
SABRE = [{"duration_ms": 1000, "bandwidth_kbps": r * 1000, "latency_ms": 70} for r in MBPS]
CAPACITY = {"duration_s": 3, "mean_mbps": 6, "peak_mbps": 9, "achieved": False}
ACHIEVED = CAPACITY | {"achieved": True}
FILES = {
    "genet.json": (as_json(GENET | {"queue": 12}), CAPACITY | {"rtt_ms": 20, "buffer": "12p"}),
    "rtc.json": (as_json({"uplink": {"trace_pattern": ALPHARTC}}), CAPACITY | {"mean_loss": 0.06}),
    "sabre.json": (as_json(SABRE), CAPACITY | {"rtt_ms": 70, "read_as": "a Sabre trace"}),
    "iperf3.json": (as_json({"intervals": INTERVALS}), ACHIEVED | {"rtt_ms": 20}),
    "events.json": (
        "".join(json.dumps({"event": e, "data": d}) + "\n" for e, d in EVENTS),
        ACHIEVED,
    ),
    "iperf3.txt": (iperf3_text(), ACHIEVED),
    "parallel.txt": (iperf3_text(("[  5]", "[  7]", "[SUM]")), ACHIEVED),
    "udp.txt": (iperf3_text(rest="  0.003 ms  0/251 (0%)"), ACHIEVED),
    "up.flent": (flent({"TCP upload": [None, *MBPS]}), ACHIEVED),
    "link.log": (
        "# queue: codel [bytes=9000]\n# base timestamp: 70\n71 + 1500\n72 # 1504\n72 - 1500 1\n"
        "74 # 1504\n76 # 1504\n",
        {"duration_s": 0.006, "mean_mbps": 6, "buffer": "9kB", "queue": "codel"},
    ),
    "bus.log": (
        "1500000001 700 59.1 10.2 187500 500\n1500000002 2200 59.1 10.2 1687500 1500\n"
        "1500000003 3200 59.1 10.2 375000 1000\n",
        ACHIEVED,
    ),
    "drive.csv": (
        "Timestamp,Speed,Mode,DL_bitrate,UL_bitrate,PINGAVG\n"
        + "".join(
            f"2020.02.13_09.59.{second},40,LTE,{kbps},7,-\n"
            for second, kbps in [(10, 8000), (10, 10000), (11, 4500), (13, 1)]
        ),
        ACHIEVED | {"rate_unit": "kbps"},
    ),
    "dish.csv": (
        "timestamp,download\n"
        + "".join(f"2022-11-30 08:00:0{s}.250000000,{r}.0\n" for s, r in enumerate([*MBPS, 1])),
        ACHIEVED | {"assumed": ["rate_unit"]},
    ),
    "units.csv": ("3.00,Mbits/sec\n9000,Kbits/sec\n0.75,MB/s\n", ACHIEVED | {"assumed": ["step"]}),
    "path.csv": (
        "time_s,rate_Mbps,delay_ms,loss_percent\n0,3,10,0\n1,9,,3\n2,6,25,0\n3,1,10,0\n",
        CAPACITY | {"rtt_ms": 20, "mean_extra_delay_ms": 10, "mean_loss": 0.01},
    ),
    "delay-5ms.txt": ("30\n10\n14\n", {"duration_s": 0.015, "mean_delay_ms": 18}),
    "percent.txt": ("0 0\n400 75\n10000 100\n", {"kind": "sizes", "mean_bytes": 1450}),
    "mean.txt": ("400\n100 0.75\n1300 1\n", {"mean_bytes": 400, "median_bytes": 100}),
    "equal.trace": ("40\n" * 10, {"duration_s": 0.04, "mean_mbps": 3}),
}


def from_a_spreadsheet(text, separator, decimal=".", quote=""):
    """Each field in a cell of its own, and every row as wide as the widest."""
    rows = [line.split("," if "," in text else None) for line in text.splitlines()]
    width = max(map(len, rows))

    def cell(value):
        is_decimal = value.replace(".", "", 1).isdigit()
        return quote + (value.replace(".", decimal) if is_decimal else value) + quote

    return "".join(
        separator.join(map(cell, row + [""] * (width - len(row)))) + "\r\n" for row in rows
    )


SAVED = {
    "plain": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}
SPREADSHEETS = {
    "commas": lambda text: from_a_spreadsheet(text, ",").encode(),
    "quoted": lambda text: from_a_spreadsheet(text, ",", quote='"').encode(),
    "tabs": lambda text: from_a_spreadsheet(text, "\t").encode("utf-16"),
    "semicolons": lambda text: from_a_spreadsheet(text, ";", ",").encode(),
}
CASES = [(name, way) for name in FILES for way in SAVED]
CASES += [
    (name, way)
    for name in FILES
    if FILES[name][0][1] != "\n" and "json" not in name
    for way in SPREADSHEETS
]


@pytest.fixture
def save(tmp_path):
    def write(content, name="file"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize(("name", "way"), CASES)
def test_each_format_gives_its_figures_however_it_was_saved(save, capsys, name, way):
    text, expected = FILES[name]
    assert execute(["trace", str(save((SAVED | SPREADSHEETS)[way](text), name)), "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    for key, value in expected.items():
        assert figures[key] == pytest.approx(value), key


@pytest.mark.parametrize(
    ("name", "shown"),
    [("delay-5ms.txt", "18 ms"), ("percent.txt", "1,450 B"), ("iperf3.txt", "achieved throughput")],
)
def test_every_kind_has_a_table_and_a_page(save, tmp_path, capsys, name, shown):
    assert execute(["trace", str(save(FILES[name][0], name)), "--out", str(tmp_path / "seen")]) == 0
    assert shown in capsys.readouterr().out
    assert "<svg" in (tmp_path / "seen/report.html").read_text()


def test_equal_lines_were_probably_meant_as_a_rate(save, caplog):
    read_trace(save("1\n" * 10))
    assert not caplog.messages
    read_trace(save("40\n" * 10))
    assert "3 Mbps and not 40 Mbps" in caplog.text


def test_a_trace_carries_its_delay_and_loss_and_they_change_its_digest(save):
    trace = read_trace(save(as_json(GENET)))
    assert trace.extra_delay.values.tolist() == [0, 0.03, 0.03]
    assert (trace.loss.ends.tolist(), trace.loss.values.tolist()) == ([3], [0.01])
    other = read_trace(save(as_json(GENET | {"loss": 0.02})))
    assert (other.profile.digest, other.digest != trace.digest) == (trace.profile.digest, True)


LAYOUTS = [
    "%Y-%m-%dT%H:%M:%S.%fZ",
    "%Y-%m-%d %H:%M:%S+02:00",
    "%Y.%m.%d_%H.%M.%S",
    "%d.%m.%Y %H:%M:%S",
    "%d/%m/%y %I:%M:%S %p",
    "%d %b %Y %H:%M:%S",
    "%H:%M:%S",
]


@settings(max_examples=40)
@given(
    st.dates(datetime(2002, 1, 1).date(), datetime(2060, 1, 1).date()),
    st.sampled_from(LAYOUTS),
    st.sampled_from(", \t;"),
)
def test_dates_give_the_time_between_them_across_midnight(tmp_path_factory, day, layout, gap):
    start = datetime(day.year, day.month, day.day, 23, 59, 58)
    path = tmp_path_factory.getbasetemp() / "dated"
    path.write_text("".join(f"{start + timedelta(seconds=s):{layout}}{gap}5\n" for s in (0, 1, 4)))
    assert read_trace(path, TraceOptions(date_order="day_first")).profile.ends.tolist() == [1, 4]


@pytest.mark.parametrize(
    "text",
    [
        "12/31/2024 23:59:59,3\n1/1/2025 0:00:01,4\n",
        "03/04/2024 10:00:00,3\n03/04/2024 10:00:02,4\n",
        "2024-10-27T02:59:59+02:00,3\n2024-10-27T02:00:01+01:00,4\n",
    ],
)
def test_dates_that_leave_no_doubt_need_no_option(save, text):
    assert read_trace(save(text)).profile.period == 2


def test_rates_that_rise_to_100_are_not_flow_sizes(save):
    assert read_trace(save("0 10\n1000 50\n2000 100\n")).profile.mean_rate == 30e6


def test_iperf3_gives_rtts_windows_and_retransmissions(save):
    warm_up = interval(0, 99, omitted=True)
    restarted = interval(0, 3, 2, start=1, bits_per_second=1.5e6)  # as iperf3 3.12 reports it
    measured = read_measurements(
        save(as_json({"intervals": [warm_up, restarted, interval(1, 9, 2)]}))
    )
    assert measured.throughput.values.tolist() == [3e6, 9e6]
    assert measured.rtts.values == pytest.approx([0.02, 0.025])
    assert measured.windows.values.tolist() == [60_000, 60_000]
    assert (measured.retransmissions.values.tolist(), measured.flows) == ([0, 1], 2)
    text = read_measurements(save(iperf3_text()))
    assert (text.windows.values[0], text.retransmissions.values[0]) == (10_240, 2)


def test_what_a_udp_sender_lost_is_not_throughput(save):
    test = {"start": {"test_start": {"protocol": "UDP"}}, "end": {"sum": {"lost_percent": 50}}}
    assert read_trace(save(as_json(test | {"intervals": INTERVALS}))).profile.mean_rate == 3e6


def test_a_direction_can_be_chosen(save):
    path = save(iperf3_text(("[  5][TX-C]", "[  7][RX-C]")))
    assert read_trace(path).profile.mean_rate == 1e6
    assert read_trace(path, TraceOptions(rate_column="download")).profile.mean_rate == 6e6


def test_flent_rates_are_weighted_by_how_long_they_lasted(save):
    reports = [{"t": 101.9, "dur": 1.9, "val": 1}, {"t": 102, "dur": 0.1, "val": 41}]
    raw = {
        "TCP upload": [*reports, {"t": 101, "tcp_cwnd": 10, "tcp_rtt": 45}],
        "Ping (ms) ICMP": [{"t": 99, "val": 30}],
    }
    results = {"TCP upload": [None, 1, 41, None], "Ping (ms) ICMP": [30] * 4}
    measured = read_measurements(save(flent(results, raw_values=raw)))
    assert measured.throughput.values == pytest.approx([1e6, 5e6])
    assert np.ravel(measured.probe_rtts) == pytest.approx([-1, 0.03])
    assert (measured.rtts.values[0], measured.windows.values[0]) == pytest.approx((0.045, 14_480))


def test_irtt_gives_round_trips_losses_and_a_delay_trace(save):
    probes = [
        {"timestamps": {"client": {"send": {"wall": index * 10**8}}}, "delay": delay}
        for index, delay in enumerate([{"rtt": 3e7}, {}, {"rtt": 5e7}, {"rtt": 4e7}])
    ]
    path = save(as_json({"round_trips": probes}))
    assert (read_measurements(path).loss, read_measurements(path).least_rtt) == (0.25, 0.03)
    assert read_delays(path).ends.tolist() == [0.2, 0.3, 0.4]
    assert read_delays(path).values == pytest.approx([0, 0.02, 0.01])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("30\n10\n", {"step": "5ms"}),
        ("0.03\n0.01\n", {"step": "5ms", "unit": "s"}),
        ("time_ms,delay (us)\n0,30000\n5,10000\n10,1\n", {}),
    ],
)
def test_delays_are_in_seconds(save, text, options):
    delays = read_delays(save(text), DelayOptions(**options))
    assert delays.ends.tolist() == [0.005, 0.01]
    assert delays.values == pytest.approx([0.03, 0.01])


@pytest.mark.parametrize(
    "text",
    [
        "1000 0.5\n4000 1\n",
        "size (kB),cdf\n1,50%\n4,100%\n",
        "bytes count cdf\n1000 1 .5\n4000 1 1",
    ],
)
def test_sizes_are_bytes_and_shares(save, text):
    assert read_sizes(save(text)) == [(1000, 0.5), (4000, 1)]


@pytest.mark.parametrize("head", ["", "packets count cdf\n"])
def test_pfabrics_three_columns_give_packets(save, head):
    file = save(f"{head}2 1 0\n2 1 0.25\n10\t1  0.75\n1000 1 1\n")
    assert read_sizes(file) == [(2920, 0), (2920, 0.25), (14_600, 0.75), (1_460_000, 1)]
    with pytest.raises(InputError, match="holds a CDF of flow sizes"):
        read_trace(file)


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_delays, "3\n2\n", "no times; set step in delay_trace_options"),
        (read_delays, "0 3\n1 -2\n", "line 2: -2 is negative"),
        (read_delays, "0 3e6\n1 2\n", "line 1: .* past the limit of 100 s"),
        (read_sizes, "1 0.5\n2 0.4\n3 1\n", "line 2: the share falls"),
        (read_sizes, "1 0.5\n2 0.9\n", "line 2: a CDF ends at 1 or 100%"),
        (read_sizes, "900\n10 0.5\n20 1\n", "a mean of 900, but its rows give 15"),
        (read_sizes, "size (packets),cdf\n1,0.5\n2,1\n", "give them in B"),
        (read_sizes, "100 7 0.7\n900 3 1\n", "could be bytes or packets"),
        (read_sizes, "100 1 0.7\n9000000 1 1\n", "could be bytes or packets"),
        (read_measurements, "1\n", "not the output of iperf3"),
    ],
)
def test_a_fault_in_another_kind_is_named(save, read, text, message):
    with pytest.raises(InputError, match=message):
        read(save(text))


@pytest.mark.parametrize("first", ["", '""', "about 20", "~20", "<1"])
@pytest.mark.parametrize("header", ["rate_mbps", "delay_ms"])
def test_a_damaged_first_value_of_one_column_is_not_a_title(save, header, first):
    file, step = save(f"{header}\n{first}\n10\n30\n"), {"step": "1s"}
    with pytest.raises(InputError, match="line 2"):
        if header == "delay_ms":
            read_delays(file, DelayOptions.model_validate(step))
        else:
            read_trace(file, TraceOptions.model_validate(step))


def test_the_key_of_a_stored_run_covers_all_that_traces_bring(save):
    def key(rtt=30, loss=0.01, middle=5, **changes):
        rates = save(f"time_s,mbps,rtt_ms,loss\n0,2,20,{loss}\n1,4,{rtt},0\n2,0,20,0\n", "a.csv")
        if middle != 5 or changes.pop("delays", None):
            delays = "\n".join(map(str, [5] * 2000 + [middle] + [5] * 2000))
            changes["link.0.delay_trace"] = str(save(delays, "delays-10ms.txt"))
        return digest(load_scenario(None, {"trace": str(rates), **changes}))

    keys = [key(), key(rtt=31), key(loss=0.02), key(delays=True), key(middle=6)]
    assert len({*keys, key(**{"link.0.loss": 0})}) == 6 and key() == keys[0]

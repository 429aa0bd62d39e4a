"""What tables and reports show: every link, true descriptions, and intervals that can be."""

import json
import re

import polars as pl
import pytest
from arena_pages import arena_page
from hypothesis import given
from hypothesis import strategies as st
from support import network

import dumbbell
from dumbbell import stats
from dumbbell.cli import execute
from dumbbell.report.page import Table, Tiles
from dumbbell.report.study_page import compare_page, sweep_page

TWO_WAY = """
duration = "3s"
link = [
    { name = "down", rate = "10Mbps", buffer = "5000p" },
    { name = "up", rate = "2Mbps", buffer = "10p" },
]
flow = [
    { sender = "cubic", rtt = "20ms", path = ["down"], size = "500kB" },
    { sender = "cubic", rtt = "20ms", path = ["up"], count = 2 },
    { sender = "udp", rtt = "20ms", path = ["up"], sender_options = { rate = "1Mbps" } },
]
"""
STUDIES = {
    "compare": "compare {} --sender cubic --seeds 1",
    "sweep": "sweep {} --vary rtt=20ms --seeds 1",
    "arena": "arena --ranges {} --family ranges --sender cubic --networks 1",
}


@pytest.fixture
def two_way(tmp_path):
    (tmp_path / "two-way.toml").write_text(TWO_WAY)
    return tmp_path / "two-way.toml"


def blocks(page, kind):
    return [b for section in page.sections for b in section.blocks if isinstance(b, kind)]


@pytest.mark.parametrize("study", STUDIES)
def test_each_link_and_udp_flow_is_shown_under_its_name(study, two_way, tmp_path, capsys):
    out = tmp_path / "out"
    assert execute([*STUDIES[study].format(two_way).split(), "--jobs", "1", "--out", str(out)]) == 0
    row = pl.read_parquet(out / "runs.parquet").row(0, named=True)
    down, up = (100 * link["drop_fraction"] for link in row["links"])
    assert down == 0 and up > 1
    printed = re.split("Link down|Link up|UDP traffic of flow.2", capsys.readouterr().out)
    page = re.split(
        "<h3>(?:Link down|Link up|UDP traffic of flow.2)[^<]*</h3>\\s*<div",
        (out / "report.html").read_text(),
    )
    call = row["flows"][3]
    for whole, of_down, of_up, of_udp in (printed, page):
        assert "Drops" not in whole and "Drops" in of_down
        assert f"{up:.2f}" in of_up and f"{up:.2f}" not in of_down
        assert f"{100 * call['loss_fraction']:.2f}" in of_udp
        assert f"{call['delay_mean_ms']:.2f}" in of_udp


def test_the_frame_has_each_links_figures_with_their_intervals(two_way):
    row = dumbbell.compare(two_way, "cubic", seeds=2, jobs=1).row(0, named=True)
    runs = [dumbbell.run(two_way, seed) for seed in (1, 2)]
    drops = stats.interval(run.links[1].drop_fraction for run in runs)
    assert (row["drop_fraction[up]"], row["drop_fraction[up]_high"]) == (drops.mean, drops.high)
    assert row["drop_fraction[down]"] == 0


def test_a_flow_goes_by_its_name_and_an_objective_may_give_its_place():
    udp = {"sender": "udp", "sender_options": {"rate": "1Mbps"}}
    flows = [udp | {"name": "voice"}, udp | {"rtt": "80ms"}, udp | {"name": "flow.1"}]
    for part in ("voice", "flow.0"):
        wanted = {"objective": f"delay_mean_ms[{part}]", "seeds": 1, "jobs": 1}
        row = dumbbell.compare(network("1s", flows=flows), queue="pie", **wanted).row(0, named=True)
        delays = [row[f"delay_mean_ms[{name}]"] for name in ("voice", "flow.1", "flow.2")]
        assert delays == pytest.approx([20, 40, 20], abs=3)
        assert row["score"] == delays[0]


def test_a_runs_tiles_name_their_link(two_way):
    result = dumbbell.run(two_way)
    tiles = {t[0]: t[1] for row in blocks(result.report(), Tiles) for t in row.figures}
    assert "Link used" not in tiles and "p95 queue delay" not in tiles
    for name, link in zip(("down", "up"), result.links, strict=True):
        assert tiles[f"{name}: Link used"] == 100 * link.utilization
        assert tiles[f"{name}: Drops"] == 100 * link.drop_fraction


def test_a_run_shows_each_flows_regret_and_a_udp_flows_delay_and_loss(two_way, capsys):
    result = dumbbell.run(two_way)
    upload, call = result.flows[1], result.flows[3]
    tcp, udp, _ = blocks(result.report(), Table)
    assert dict(zip(tcp.headers, tcp.rows[1], strict=True))["Regret"] == upload.regret
    assert dict(zip(udp.headers, udp.rows[0], strict=True))["Lost (%)"] == 100 * call.loss_fraction
    assert execute(["run", str(two_way)]) == 0
    printed = capsys.readouterr().out
    for figure in (100 * upload.drop_fraction, call.delay_p99_ms, 100 * call.loss_fraction):
        assert f"{figure:.2f}" in printed


def test_reports_describe_the_network_that_ran_and_not_the_one_that_was_written(tmp_path):
    written = {**network("1s"), "description": "One flow at 20 Mbps."}
    changes = {"rate": "5Mbps", "flows": 3}
    runs = dumbbell.sweep(written, {"rtt": "10ms,20ms"}, 1, out=tmp_path, jobs=1, **changes)
    assert json.loads(runs["scenario"][0])["description"] == ""
    swept = (tmp_path / "report.html").read_text()
    assert "5.00 Mbps · buffer 100p · 3 flows · 1s<" in swept
    assert "One flow at" not in swept + dumbbell.run(written, **changes).report().html()


def test_a_flow_that_ended_in_the_warm_up_is_in_no_completion_figure():
    flows = [{"rtt": "10ms", "size": size} for size in ("10kB", "1GB")]
    flows.append({"rtt": "10ms", "size": "10kB", "start": "1.2s"})
    scenario = network("2s", "1s", flows=flows)
    row = dumbbell.sweep(scenario, seeds=1, jobs=1).row(0, named=True)
    assert row["completed_fraction"] == 0.5
    assert row["completion_s"] == row["flows"][2]["completion_s"]


def test_a_summarys_intervals_stay_within_each_figures_bounds():
    scenario = network("2s", "1s", {"loss": 0.004}, count=2, start_jitter="1s")
    row = dumbbell.compare(scenario, "cubic", seeds=2, jobs=1).row(0, named=True)
    lows = [value for name, value in row.items() if name.endswith("_low") and value is not None]
    assert min(lows) == 0
    assert max(row["utilization_high"], row["jain_high"]) == 1


def test_no_page_prints_or_draws_an_interval_past_its_bounds():
    figures = [{"utilization": 0.9, "jain": 0.8, "queue_delay_mean_ms": 1.0, "regret": 0.01}]
    figures.append({"utilization": 1.0, "jain": 0.99, "queue_delay_mean_ms": 9.0, "regret": 0.2})
    rows = [
        {"sender": "a", "rtt": rtt, "seed": seed, **own}
        for rtt in ("10ms", "20ms")
        for seed, own in enumerate(figures)
    ]
    runs = pl.DataFrame(rows)
    for page in (
        compare_page(runs, ["rtt"]),
        sweep_page(runs, ["rtt"]),
        arena_page(runs, "sender", family="rtt"),
    ):
        table = blocks(page, Table)[0]
        cells = dict(zip(table.headers, table.rows[0], strict=True))
        assert (cells["Link used (%)"].high, cells["Jain's index"].high) == (100, 1)
        assert cells["Queue delay (ms)"].low == cells["Regret"].low == 0
        assert re.fullmatch(r"95.00 \(\d+\.\d\d to 100.00\)", str(cells["Link used (%)"]))
        for chart in page.charts:  # a negative tick shows that something was drawn below 0
            assert not re.search(r">\N{MINUS SIGN}\d", chart.render("svg").decode()), chart.name


@given(st.lists(st.floats(0, 1), min_size=2, max_size=6))
def test_cutting_an_interval_keeps_all_of_it_that_is_possible(shares):
    whole = stats.interval(shares)
    assert whole.within(0, 1) == (whole.mean, max(whole.low, 0), min(whole.high, 1), whole.n)


def test_a_bound_that_the_mean_is_past_cuts_nothing():
    below = stats.interval([-0.01, -0.02])
    assert below.within(0) == below

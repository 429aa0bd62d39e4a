import dataclasses
import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from arena_pages import arena_page
from support import network

import dumbbell
from dumbbell.interface.policy import Policy
from dumbbell.queues.deep_blue_plus import BANKS
from dumbbell.report import learned
from dumbbell.report.charts import number
from dumbbell.report.flow_groups import RunView
from dumbbell.report.page import Code, Page, Section, Table
from dumbbell.report.study_page import compare_page, sweep_page

TYPED = r"</svg><img src=x onerror=alert(1)>$\x$ 流"
BROWSER = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
FLAGS = """
    --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --enable-logging=stderr --dump-dom
""".split()  # noqa: SIM905
PROBE = """<script>
addEventListener("load", () => {
  const all = selector => [...document.querySelectorAll(selector)];
  const header = all("th").find(th => /Goodput|Regret/.test(th.innerText));
  header.click();
  header.click();
  const rows = [...header.closest("table").tBodies[0].rows];
  console.log(JSON.stringify({
    widths: all("figure svg").map(svg => svg.getBoundingClientRect().width),
    sorted: rows.map(row => +row.cells[header.cellIndex].dataset.value),
    images: document.images.length,
    fetched: performance.getEntriesByType("resource").length,
    overflows: document.documentElement.scrollWidth > innerWidth,
    text: document.querySelector("table").closest("section").textContent,
  }));
});
</script>"""


@pytest.fixture(scope="module")
def result():
    short = {"arrivals": "20/s", "sizes": {"pareto": {"mean": "20kB"}}}
    link = {"name": TYPED, "queue": "deep_blue"}
    return dumbbell.run(network("6s", "1s", link, [{"sender": "qtcp"}, {"sender": "bbr"}, short]))


@pytest.fixture(scope="module")
def runs():
    """Sender "a" has a regret of 0.2 ± 0.248 at 10 ms, and the other is 1 worse."""
    rows = [
        {"sender": sender, "rtt": f"{rtt}ms", "seed": seed, "error": None}
        | {"regret": worse + rtt * seed / 100, "goodput_mbps": 9.0 + seed - worse}
        | {"rtt_mean_ms": rtt + seed**2, "jain": None}
        for sender, worse in ((TYPED, 1), ("a", 0))
        for rtt in (100, 10, 20)
        for seed in (1, 2, 3)
    ]
    return pl.DataFrame([*rows, {"sender": "a", "rtt": "10ms", "seed": 4, "error": "it broke"}])


def tables(page):
    return [b for section in page.sections for b in section.blocks if isinstance(b, Table)]


@pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")
def test_every_kind_of_page_works_in_a_browser_with_no_network(result, runs, tmp_path):
    pages = [
        result.report(),
        compare_page(runs, ["sender"], examples={TYPED: result}),
        sweep_page(runs, ["sender", "rtt"]),
        arena_page(runs, "sender", family="rtt"),
    ]
    frames = ""
    for index, page in enumerate(pages):
        probed = page.html() + PROBE.replace("widths:", f"index: {index}, widths:")
        (tmp_path / f"{index}.html").write_text(probed, encoding="utf-8")
        frames += f'<iframe src="{index}.html" width="1200"></iframe>'
    (tmp_path / "all.html").write_text(frames)
    command = [BROWSER, *FLAGS, "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "all.html").as_uri()]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    log = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180).stderr

    messages = re.findall(r':CONSOLE.*?\] "(.*)", source', log)
    assert len(messages) == log.count(":CONSOLE") == len(pages), log  # the probes, and no error
    for seen in map(json.loads, messages):
        assert len(seen["widths"]) == len(pages[seen["index"]].charts) > 2
        assert min(seen["widths"]) > 400
        assert seen["sorted"] == sorted(seen["sorted"], reverse=True)
        assert (seen["images"], seen["fetched"], seen["overflows"]) == (0, 0, False)
        assert TYPED in seen["text"]


def test_a_run_page_has_every_chart(result):
    assert [chart.name for chart in result.report().charts] == [
        *("throughput", "delay", "window", "drops", "fairness", "rtt-cdf", "queue-delay-cdf"),
        *("plane", "shares", "completion", "completion-cdf", "sender-learning", "queue-learning"),
        *("learned-flow 0: qtcp", "learned-link 0: deep_blue"),
    ]


def test_a_long_series_is_drawn_shorter_with_the_same_mean():
    result = dumbbell.run({**network("20s", count=2), "series_interval": "1ms"})
    view = RunView(result)
    assert len(view.flow_lines("cwnd_bytes")[0].x) == 1000
    for line, flow in zip(view.flow_lines("goodput_mbps"), result.flows, strict=True):
        assert line.x[0] > 5e-3 * flow.rtt_mean_ms
        mean = np.average(line.y, weights=np.diff(line.x, prepend=0))
        assert mean == pytest.approx(flow.goodput_mbps)


def test_ten_thousand_flows_make_a_small_page():
    result = dumbbell.run(network("2s", link={"rate": "1Gbps"}, count=10_000, start_jitter="1s"))
    page = result.report()
    assert [row[0] for row in tables(page)[0].rows] == ["flows 0-9999: newreno"]
    assert len(page.html()) < 300_000


def test_many_tables_links_senders_and_steps_make_a_small_page_that_says_what_it_leaves_out():
    steps = [{"loss": 0, "for": "1ms"}] * 100
    links = [{"name": f"hop {i}", "rate": "20Mbps", "loss_schedule": steps} for i in range(20)]
    flows = [{"name": f"f{i}", "sender": f"s{i}=newreno", "path": ["hop 0"]} for i in range(600)]
    result = dumbbell.run({"duration": "0.3s", "link": links, "flow": flows})
    page = result.report()
    text = page.html()
    assert len(text) < 300_000 < len(json.dumps(result.settings))
    assert all(f"and {more} more" in text for more in (590, 10, 90))
    of_groups, _, worst = tables(page)
    assert [row[0] for row in of_groups.rows[5:]] == ["1 flow: s5", "594 flows: other senders"]
    highest = max(result.flows, key=lambda flow: flow.regret)
    assert worst.rows[0][0].startswith(f"{highest.name} (") and worst.rows[0][-1] == highest.regret


def test_a_study_has_tables_for_the_first_of_many_flows(runs):
    wide = runs.with_columns(**{f"app.count[user {i}]": pl.col("seed") for i in range(100)})
    _, *parts = (t for t in compare_page(wide, ["sender"]).tables if "error" not in t.headers)
    assert [table.title for table in parts] == [f"Application of user {i}" for i in range(12)]
    assert "88 more tables" in parts[-1].caption


def test_no_section_or_text_grows_without_bound():
    text = Page("", "", [Section("", [Code("", "x" * 10**6), *["y" * 1000] * 1000])]).html()
    assert len(text) < 220_000
    assert "100,000 of 1,000,000 characters" in text and "100 of 1,001 tables" in text


@pytest.mark.filterwarnings("error")
def test_a_link_that_never_sends_still_has_a_page_which_a_notebook_shows():
    result = dumbbell.run(
        network("1s", link={"rate": "0Mbps", "queue": "deep_blue"}, sender="qtcp")
    )
    shown = re.fullmatch(r'<iframe srcdoc="([^"]*)"[^<>]*></iframe>', result._repr_html_())
    page = html.unescape(shown[1])
    assert "<h1>qtcp through deep_blue</h1>" in page
    assert not re.search(r">\s*(nan|None|inf)\s*<", page)


def test_a_study_reports_intervals_and_failures(runs):
    page = sweep_page(runs, ["sender", "rtt"])
    every, failed = tables(page)
    assert every.headers == ["sender", "rtt", "Runs", "Regret", "Goodput (Mbps)", "Mean RTT (ms)"]
    assert [str(cell) for cell in every.rows[4][:4]] == ["a", "10ms", "3", "0.200 (0.000 to 0.448)"]
    assert failed.rows == [["a", "10ms", "4", "it broke"]]
    assert re.findall(r">(\d+ms)<", page.charts[0].render("svg").decode())[:3] == [
        "10ms",
        "20ms",
        "100ms",
    ]


def test_the_league_is_ranked_with_families_counting_equally(runs):
    uneven = runs.filter((pl.col("rtt") != "100ms") | (pl.col("seed") != 2))
    with_failure = tables(arena_page(uneven, "sender", family="rtt"))[0]
    assert [row[1] for row in with_failure.rows] == [TYPED, "a"]  # a failed run ranks it last
    league = tables(arena_page(uneven.filter(pl.col("error").is_null()), "sender", "rtt"))[0]
    assert [row[1] for row in league.rows] == ["a", TYPED]
    assert league.rows[0][2].mean == pytest.approx((0.2 + 0.4 + 2.0) / 3)


def test_a_study_in_which_every_run_failed_says_so(runs):
    failed = runs.drop_nulls("error")
    for page in (
        compare_page(failed, ["sender"]),
        sweep_page(failed, ["rtt"]),
        arena_page(failed, "sender", family="rtt"),
    ):
        assert "it broke" in page.html()


def test_the_successors_tables_are_drawn_with_their_own_numbers():
    scenario = network("2s", link={"queue": "deep_blue_plus"}, sender="qtcp_plus")
    details = dumbbell.run(scenario, sender_options={"online": True}).details
    for policy in (details.flow_policies[0], details.link_policies[0]):
        drawn = learned.of_policy(policy, "it")
        assert len(drawn) == (3 if policy.algorithm == "qtcp_plus" else len(BANKS))
        assert f">{number(policy.tables['steps'].flat[5])}<" in drawn[0].render("svg").decode()


def test_a_trained_queues_rules_are_drawn_with_their_shared_terms():
    policy = dumbbell.run(queue="deep_blue_plus", duration="1s").details.link_policies[0]
    tables = policy.tables
    shared = {"steps": np.zeros_like(tables["steps"]), "terms": np.full_like(tables["terms"], 0.25)}
    chart, *_ = learned.of_policy(Policy("deep_blue_plus", shared, parts=policy.parts), "it")
    assert chart.render("svg").decode().count(">0.750<") == 27


def test_the_rule_table_frames_the_best_tried_step_on_each_side(monkeypatch):
    weights, uses = np.zeros((2, 27, 7))
    weights[5], uses[5] = [9, 2, 1, 8, 3, 4, 9], [0, 1, 1, 1, 1, 1, 0]
    tables = {"weights": weights, "uses": uses, "steps": np.arange(-3, 4)}
    monkeypatch.setattr(learned, "heatmap", lambda *data, outlined, **_: (data[3], outlined))
    parts = dumbbell.run(queue="deep_blue", duration="1s").details.link_policies[0].parts
    drawn = learned.of_policy(Policy("deep_blue", tables, parts=parts), "it")
    assert drawn == [(["low · medium · high"], [(0, 3), (0, 5)])]


def test_real_traffic_is_called_so(result):
    page = dataclasses.replace(result, emulator={"own_drops": 7, "spoiled": True}).report()
    assert page.title.startswith("Real traffic")
    assert tables(page)[2].rows == [[7, True]]
    assert "spoiled" in page.subtitle


@pytest.mark.filterwarnings("error")
def test_a_plug_ins_tables_are_drawn_whatever_their_shapes():
    shapes = {"one": (), "none": (0, 3), "row": (1, 50), "cube": (3, 4, 5), "vast": (900, 900)}
    policy = Policy("mine", {name: np.ones(shape, bool) for name, shape in shapes.items()})
    table, *drawn = learned.of_policy(policy, "flow 0")
    assert [row[0] for row in table.rows] == list(shapes)
    assert [chart.title for chart in drawn] == [f"{n} (flow 0)" for n in ("row", "cube", "vast")]
    assert all(len(chart.render("svg")) < 100_000 for chart in drawn)

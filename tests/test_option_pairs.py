"""Every two options of a command work together, or are refused for a stated reason.

A new option or command fails here until it has values below. `emulate`, `serve`, `export` and
`shape` need the kernel or clang, and have their tests in tests/real. `lab` serves until it is
stopped, and has its tests in tests/live.
"""

import json
from pathlib import Path
from random import Random

import pytest
from option_pairs import GIVEN, covering, draw, matches, pairs_in, words

from dumbbell import Policy
from dumbbell.cli import COMMANDS, build, execute
from dumbbell.report.style import Chart
from dumbbell.runtime import catalog

FILES = {
    "two.toml": """
        [[link]]
        name = "down"
        rate = "2Mbps"
        [[link]]
        name = "up"
        rate = "1Mbps"
        [[flow]]
        ack_path = ["up"]
        [[flow]]
        sender = "udp:rate=64kbps"
        path = ["up"]
    """,
    "ranges.toml": 'rate = ["1Mbps", "2Mbps"]\nflows = [1, 2]\ncompetitor = "cubic:beta=0.5"',
    "traces/slow.trace": "10\n20\n",
    "rates.csv": "time,value\n0,20\n1,10\n2,30\n",
    "iperf3.txt": "[ 5] 0.00-1.00 sec 244 KBytes 2.00 Mbits/sec\n",
    "idle.py": "from dumbbell.interface import Queue\nidle = Queue(name='idle')",
}
FLAG = [None, True]
SCENARIO = {
    "--sender": [None, "mine=cubic:beta=50%"],
    "--queue": [None, "idle.py"],
    "--app": [None, "chunks:size=5kB:every=20ms"],
    "--rate": [None, "1Mbps"],
    "--trace": [None, "traces/slow.trace"],
    "--rtt": [None, "20ms"],
    "--buffer": [None, "10p"],
    "--loss": [None, "1%"],
    "--flows": [None, "3"],
    "--duration": ["300ms"],
    "--warmup": [None, "100ms"],
    "--seed": [None, "7"],
    "--set": [None, "jitter=1ms"],
    "--plugin": [None, "idle.py"],
    "--debug": FLAG,
}
JSON = {"--json": FLAG}
OUTPUT = {"--out": [None, "out"], "--overwrite": FLAG, "--figures": [None, "svg"]} | JSON
WORKERS = {"--jobs": [None, "1"], "--scheduler": [None, "SCHEDULER"]}
OBJECTIVE = {"--objective": [None, "max:goodput_mbps"]}
STUDY = OUTPUT | WORKERS | OBJECTIVE | {"--csv": FLAG}
LISTS = {"--sender": [None, "mine=cubic:beta=50%,newreno"], "--queue": [None, "pie,idle.py"]}
GRID = {"SCENARIO": [None, "two.toml"], "--seeds": [None, "1"]} | SCENARIO | LISTS | STUDY
VALUES = {
    "run": {"SCENARIO": [None, "two.toml"], "--pcap": [None, "0"]} | SCENARIO | OUTPUT,
    "compare": GRID,
    "sweep": GRID | {"--vary": [None, "flow.0.initial_window=2,4"]},
    "arena": {
        key: SCENARIO[key] for key in ("--seed", "--duration", "--set", "--plugin", "--debug")
    }
    | {"--networks": ["1"], "--family": ["steady", "ranges", "traces"]}
    | {"--evaluate": FLAG, "--seeds": [None, "1"], "--budget": [None, "1e5"]}
    | {"--traces": [None, "traces"], "--ranges": [None, "ranges.toml"]}
    | LISTS
    | STUDY,
    "worst": {key: SCENARIO[key] for key in ("--sender", "--queue", "--seed", "--plugin")}
    | {"RANGES": ["two.toml", "ranges.toml", "traces"], "--budget": ["1e5"]}
    | {"--against": [None, "copa", "pie"], "--count": [None, "1"], "--set": ["duration=7s"]}
    | {"--objective": [None, "max:goodput_mbps"]}
    | OUTPUT
    | WORKERS,
    "train": SCENARIO
    | {"NETWORKS": [None, "two.toml", "ranges.toml", "traces"]}
    | {"--sender": [None, "qtcp_plus", "cubic"], "--queue": [None, "deep_blue_plus", "idle.py"]}
    | {"--set": ["networks=2"], "--warmup": ["100ms"], "--generations": ["1"]}
    | {"--out": ["out", "out/mine.npz"], "--overwrite": FLAG, "--held-out": ["0", "2"]}
    | {"--delay-weight": [None, "2"], "--start": [None, "untrained"]}
    | {"--tune": [None, "beta=0.3:0.9"]}
    | OBJECTIVE
    | WORKERS
    | JSON,
    "reproduce": {"PAPER": ["qtcp", "deep-blue"], "--seeds": ["2"], "--seed": [None, "7"]}
    | {"--duration": ["8s"]}
    | OUTPUT
    | WORKERS,
    "validate": {"ONLY": ["newreno_2_loss_0.01pct"], "--seeds": ["1"]} | OUTPUT | WORKERS,
    "trace": {"FILE": ["rates.csv", "traces/slow.trace"]}
    | {"--time-unit": [None, "ms"], "--rate-unit": [None, "MB/s"], "--step": [None, "1s"]}
    | {"--reading": [None, "backward"], "--decimal": [None, "point"]}
    | {"--time-column": [None, "time"], "--rate-column": [None, "value"]}
    | {"--to": [None, "rates", "mahimahi"], "--interval": [None, "500ms"]}
    | {"--date-order": [None, "day_first"], "--unit": [None, "us"], "--kind": [None, "delays"]}
    | OUTPUT,
    "fit": {"FILES": ["iperf3.txt", "rates.csv"], "--sender": [None, "mine=cubic:beta=50%"]}
    | {"--direction": [None, "upload"], "--out": [None, "out", "out/mine.toml"]}
    | {"--overwrite": FLAG}
    | JSON,
    "list": {"NAME": [None, "cubic", "low=pie:target=2ms", "wifi", "idle.py"]} | JSON,
}
# What is refused, and words of the message. Each holds for every command that has its options.
REFUSED = [
    ({"--rate": GIVEN, "--trace": GIVEN}, "one of --rate and --trace"),
    *(({flag: GIVEN, "--out": None}, "needs") for flag in ("--overwrite", "--figures", "--csv")),
    ({"--pcap": GIVEN, "--out": None}, "needs --out"),
    ({"--jobs": GIVEN, "--scheduler": GIVEN}, "scheduler"),
    ({"--debug": GIVEN, "--scheduler": GIVEN}, "--debug runs in this process"),
    ({"--family": "traces", "--traces": None}, "needs --traces"),
    ({"--family": "ranges", "--ranges": None}, "needs --ranges"),
    ({"--to": GIVEN, "--json": GIVEN, "--out": None}, "both write to standard output"),
    *(({"--interval": GIVEN, "--to": to}, "needs --to rates") for to in (None, "mahimahi")),
]
RATES_ONLY = ["--time-unit", "--rate-unit", "--reading", "--decimal", "--date-order"]
RATES_ONLY += ["--time-column", "--rate-column", "--to", "--interval"]
OWN_REFUSALS = {
    "worst": [
        *(({"--sender": both, "--queue": both}, "one of --sender and") for both in (None, GIVEN)),
        ({"--sender": GIVEN, "--against": "pie"}, "pie"),
        ({"--queue": GIVEN, "--against": "copa"}, "copa"),
    ],
    "arena": [
        *(
            ({flag: GIVEN, "--evaluate": None, "--queue": None}, "needs --evaluate")
            for flag in ("--seeds", "--budget")
        ),
        ({"--evaluate": GIVEN, "--queue": GIVEN}, "studies senders"),
        *(({flag: GIVEN, "--queue": GIVEN}, "--evaluate") for flag in ("--seeds", "--budget")),
        ({"--evaluate": GIVEN, "--sender": None}, "needs --sender"),
    ],
    "compare": [({"--sender": None, "--queue": None}, "name what to compare")],
    "trace": [
        *(
            ({"FILE": "traces/slow.trace", option: GIVEN}, "slow.trace")
            for option in ("--time-column", "--rate-column")
        ),
        *(
            ({delays: GIVEN, option: GIVEN}, "delays")
            for delays in ("--unit", "--kind")
            for option in RATES_ONLY
        ),
        *(
            ({delays: GIVEN, "FILE": "traces/slow.trace", "--step": None}, "delays with no times")
            for delays in ("--unit", "--kind")
        ),
    ],
    "train": [
        (
            {"--sender": "qtcp_plus", "--queue": "deep_blue_plus", "--tune": None},
            "train one at a time",
        ),
        *(({"--tune": GIVEN, "--sender": sender}, "tune") for sender in (None, "qtcp_plus")),
        ({"--tune": GIVEN, "--out": "out/mine.npz"}, "tuned options are not a policy"),
        ({"--tune": GIVEN, "--start": GIVEN}, "start names a policy"),
        ({"--objective": GIVEN, "--delay-weight": GIVEN}, "parts of regret"),
        ({"NETWORKS": "traces", "--rate": GIVEN}, "--rate has no effect"),
        *(
            ({"--sender": sender, "--queue": queue, "--tune": None}, "give --sender qtcp_plus")
            for sender in (None, "cubic")
            for queue in (None, "idle.py")
        ),
    ],
}


def refusals(command):
    possible = {option: [GIVEN, *values] for option, values in VALUES[command].items()}
    shared = [
        (line, cause)
        for line, cause in REFUSED
        if all(value in possible.get(option, ()) for option, value in line.items())
    ]
    return shared + OWN_REFUSALS.get(command, [])


def lines(command):
    return covering(VALUES[command], [line for line, _ in refusals(command)])


def refused_lines(command):
    """For each refusal, a line in which nothing else is wrong."""
    values = VALUES[command]
    for refusal, cause in refusals(command):
        fixed = {option: values[option][-1] if v is GIVEN else v for option, v in refusal.items()}
        others = [other for other, _ in refusals(command) if other is not refusal]
        # --interval needs --to, so beside --unit both are wrong, for one cause.
        unlike = [other for other, why in refusals(command) if why != cause]
        yield (
            draw(values, others, fixed, Random(1)) or draw(values, unlike, fixed, Random(1)),
            cause,
        )


def case(command, line, *more):
    return pytest.param(command, line, *more, id=" ".join([command, *words(line)]))


@pytest.fixture(scope="module")
def scheduler():
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "scheduler_port": 0, "protocol": "tcp://", "processes": False}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, dashboard_address=None, **local) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def run(request, tmp_path, monkeypatch, capsys):
    """Runs a line in a folder of inputs. Drawing and starting processes would take the time."""
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(Chart, "render", lambda *_: b"<svg></svg>")
    monkeypatch.setattr(Chart, "inline", lambda *_: "<svg></svg>")
    monkeypatch.setattr("joblib.externals.loky.cpu_count", lambda: 1)
    monkeypatch.setattr(catalog, "_registered", {kind: {} for kind in catalog.ALL_KINDS})

    def run_line(command, line):
        if line.get("--scheduler"):
            line = line | {"--scheduler": request.getfixturevalue("scheduler")}
        return execute([command, *words(line)]), capsys.readouterr()

    return run_line


@pytest.mark.parametrize(
    "command",
    [name for name in COMMANDS if name not in ("emulate", "serve", "export", "shape", "lab")],
)
def test_every_option_is_given_beside_every_other(command):
    options = {each.name for each in build()[command].assemble_argument_collection() if each.show}
    assert set(VALUES[command]) == options
    together = {
        frozenset((first, second))
        for line in lines(command)
        for (first, a), (second, b) in pairs_in(line)
        if a is not None and b is not None
    }
    for pair in {frozenset((a, b)) for a in options for b in options - {a}} - together:
        assert any(matches(dict.fromkeys(pair, True), line) for line, _ in refusals(command)), pair


@pytest.mark.parametrize(("command", "line"), [case(c, line) for c in VALUES for line in lines(c)])
def test_the_line_gives_what_it_asks_for(command, line, run):
    status, printed = run(command, line)
    assert status == 0, printed.err
    answer = json.loads(printed.out) if line["--json"] else printed.out
    assert answer or line.get("--held-out") == "0"
    saved = {file.suffix for file in Path("out").rglob("*")}
    assert (".html" in saved) == bool(line.get("--out"))
    has_charts = Path("out/worst").exists() if command == "worst" else command != "validate"
    assert (".svg" in saved) == bool(line.get("--figures") and has_charts)
    assert (".pcap" in saved) == bool(line.get("--pcap"))
    assert (".csv" in saved) == bool(line.get("--csv") or (saved and line.get("--to") == "rates"))
    assert all(Path(name).read_text() == text for name, text in FILES.items())
    if command == "run" and line["--json"]:
        check_scenario(line, answer["scenario"])
    if command == "train" and line["--tune"]:
        (file,) = (file for file in Path("out").iterdir() if file.suffix != ".html")
        assert 0.3 <= json.loads(file.read_text())["options"]["beta"] <= 0.9
    elif command == "train":
        (file,) = Path("out").glob("*.npz")
        assert Policy.load(file).algorithm in (line["--sender"], line["--queue"])


def check_scenario(line, scenario):
    link, flow = scenario["link"][0], scenario["flow"][0]
    effects = {
        "--sender": flow["sender_options"].get("beta") == 0.5,
        "--queue": link["queue"] == "idle",
        "--app": flow["app"] == "chunks",
        "--rate": link["rate"] == "1Mbps",
        "--trace": link["trace"] is not None,
        "--rtt": flow["rtt"] == "20ms",
        "--buffer": link["buffer"] == "10p",
        "--loss": link["loss"] == 0.01,
        "--flows": flow["count"] == 3,
        "--warmup": scenario["warmup"] == "100ms",
        "--seed": scenario["seed"] == 7,
        "--set": link["jitter"] == "1ms",
    }
    assert effects == {option: line[option] is not None for option in effects}


@pytest.mark.parametrize(
    ("command", "line", "cause"), [case(c, *each) for c in VALUES for each in refused_lines(c)]
)
def test_a_refusal_names_its_cause_and_writes_nothing(command, line, cause, run):
    status, printed = run(command, line)
    assert (status, printed.out) == (2, "") and cause in printed.err
    assert not Path("out").exists()

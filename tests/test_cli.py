"""The command line as a whole process."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from dumbbell.cli import COMMANDS, execute
from dumbbell.report.folder import OutputFolder
from dumbbell.runtime import catalog

DUMBBELL = [sys.executable, "-m", "dumbbell"]


def test_json_has_the_fixed_fields_and_flags_reach_the_scenario(capsys):
    flags = "--rate 8Mbps --rtt 30ms --buffer 40p --flows 3 --duration 5s --seed 4 --queue codel"
    assert (
        execute(["run", *flags.split(), "--set", "link.0.queue_options.target=10ms", "--json"]) == 0
    )
    result = json.loads(capsys.readouterr().out)
    assert (result["format"], result["seed"], len(result["flows"])) == (2, 4, 3)
    assert result["scenario"]["link"][0]["queue_options"]["target"] == "10ms"
    assert result["links"][0]["capacity_mbps"] == 8
    assert 30 < result["flows"][0]["rtt_p50_ms"] < 60


def test_the_table_sums_up_many_flows_and_keeps_names_as_text(capsys):
    assert execute(["run", "deep-blue", "--duration", "2s", "--set", "link.0.name=[bold]x"]) == 0
    table = capsys.readouterr().out
    assert "flows 0-159: " in table and "Means over" in table and "[bold]x" in table


def test_list_shows_every_algorithm_with_its_options(capsys):
    execute(["list", "--json"])
    listing = json.loads(capsys.readouterr().out)
    assert set(catalog.built_in("sender")) <= set(listing["senders"])
    assert listing["queues"]["codel"]["options"]["target"]["default"] == "5ms"
    for arguments, text in (
        [[], "target=5ms"],
        [["codel"], "standing delay"],
        [["wifi"], "[[link]]"],
    ):
        execute(["list", *arguments])
        assert text in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run --rate 40", '"40Mbps"'),
        ("run --rtt -5ms", "negative"),
        ("run --loss nan", "finite"),
        ("run --flows two", "two"),
        ("run --sendr cubic", "--sender"),
        ("run --set link.3.loss=0", "index from 0 to 0"),
        ("run --sender cubic,bbr", "dumbbell compare"),
        ("run --sender qtcp:contrl=random", "did you mean 'control'"),
        ("run --trace ~nobody-at-all/x", "nobody-at-all"),
        ("trace ~nobody-at-all/x", "nobody-at-all"),
        ("run --sender ~nobody-at-all/x.py", "nobody-at-all"),
        ("train ~nobody-at-all/x --sender qtcp_plus --out p.npz", "nobody-at-all"),
        ("run --set loss", "KEY=VALUE"),
        ("run --buffer 1e12p", "limit"),
        ("run missing.toml", "missing.toml"),
        ("rnu", "run"),
        ("list cubik", "cubic"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(capsys, arguments, cause):
    assert execute([*arguments.split(), "--json"]) == 2
    captured = capsys.readouterr()
    assert cause in captured.err and not captured.out


def test_help_and_refusals_import_nothing_heavy():
    lines = [["--help"], ["run", "--rate", "40"], *([name, "--help"] for name in COMMANDS)]
    script = (
        "import sys; from dumbbell.cli import execute\n"
        f"assert [execute(line) for line in {lines}] == {[0, 2] + [0] * len(COMMANDS)}\n"
        "sys.exit(str({'numba', 'polars', 'matplotlib', 'scipy'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.splitlines()[-1] == "set()"


def test_a_long_run_shows_progress_and_stops_at_ctrl_c():
    screen, terminal = pty.openpty()
    command = [*DUMBBELL, "run", "--rate", "10Gbps", "--duration", "100000s"]
    with subprocess.Popen(command, stderr=terminal, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        while b"Simulating" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=20) == 130
    os.close(screen)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("line", ["list", "list --json", "list wifi", "--version"])
def test_a_full_disk_behind_standard_output_is_named_once(line, monkeypatch, capsys):
    with open("/dev/full", "w") as full:  # closing it flushes, as Python's exit does
        monkeypatch.setattr(sys, "stdout", full)
        assert execute(line.split()) == 1
        monkeypatch.undo()
    assert capsys.readouterr().err == "dumbbell: standard output: No space left on device\n"


def test_overwriting_spares_the_scenario_that_the_command_reads(tmp_path, capsys):
    OutputFolder(tmp_path, "worst").write(
        {"worst/1.toml": b'link = [{ rate = "1Mbps" }]\nflow = [{}]'}
    )
    scenario = tmp_path / "worst" / "1.toml"
    assert execute(["run", str(scenario), "--out", str(tmp_path), "--overwrite"]) == 2
    assert "is an input of this command" in capsys.readouterr().err and scenario.exists()

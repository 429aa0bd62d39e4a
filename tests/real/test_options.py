"""Every pair of choices among the options of `emulate`, `serve` and `export` works together."""

import itertools
import json
import random
from pathlib import Path

import pytest
from real_traffic import finished, need_bpf, need_clang, need_namespaces, offered, unique_name

import dumbbell
from dumbbell.cli import execute
from dumbbell.emulator.congestion import LINUX_NAMES

POLICY = Path(dumbbell.__file__).with_name("policies") / "qtcp_plus.npz"
PLUGIN = """
from dumbbell.interface import Sender
def on_ack(o, s, c, ack):
    c.cwnd = 8 * c.mss
eight = Sender(name="eight", on_ack=on_ack, owns_window=True)
"""
OFFERED = [(sender, own) for sender, own in LINUX_NAMES.items() if own in offered()]
SHOW = "echo sender=$DUMBBELL_SENDER >&2; echo x > /dev/udp/$DUMBBELL_FAR/9"

pytestmark = pytest.mark.slow


def pairwise(*factors):
    """Command lines that hold every pair of levels, chosen greedily. A level is some flags."""
    rows = list(itertools.product(*(range(len(levels)) for levels in factors)))
    rows = random.Random(1).sample(rows, min(len(rows), 2000))
    pairs = {row: set(itertools.combinations(enumerate(row), 2)) for row in rows}
    left = set().union(*pairs.values())
    assert len(left) == sum(len(a) * len(b) for a, b in itertools.combinations(factors, 2))
    while left:
        best = max(rows, key=lambda row: len(pairs[row] & left))
        left -= pairs[best]
        yield " ".join(filter(None, (levels[i] for levels, i in zip(factors, best, strict=True))))


EMULATE = pairwise(
    ["", "mine.toml"],
    ["", "--sender cubic", "--sender copa:delta=0.1", "--plugin eight.py --sender eight"],
    ["", "--queue codel:target=2ms", "--queue pie --set flow.0.ecn=true"],
    ["", "--rate 5Mbps --buffer 1bdp", "--trace link.trace --buffer 50p"],
    ["", "--rtt 4ms --loss 0.1%"],
    ["", "--seed 7 --flows 2 --warmup 10ms"],
    ["", "--debug"],
    ["", "--json"],
    ["", "--out out", "--out out --overwrite"],
    ["--duration 0.1s", "--", "--direction up --", "--direction down --server SERVER --"],
)
SERVE = pairwise(
    ["", "--sender LABEL=qtcp_plus", f"--sender qtcp_plus:policy={POLICY.name}"],
    ["", f"--policy {POLICY.name}", f"--set policy={POLICY.name}"],
    ["", "--seed 7 --interval 1ms"],
    ["", "--debug"],
    ["", "--json", "--json-lines"],
)
EXPORT = pairwise(
    ["--sender eight.py", "--sender LABEL=eight.py", "--sender copa --set delta=0.1"],
    ["", "--name LABEL"],
    ["", "--overwrite"],
    ["", "--json"],
)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("eight.py").write_text(PLUGIN)
    Path("link.trace").write_text("1\n2\n4\n")
    Path("mine.toml").write_text('[[link]]\nrate = "8Mbps"\n[[flow]]\nsender = "newreno"\n')
    Path(POLICY.name).write_bytes(POLICY.read_bytes())


@pytest.mark.parametrize("line", list(EMULATE))
def test_emulate(line, capfd):
    need_namespaces()
    if "copa" in line or "eight" in line:
        need_bpf()
    server = "exec 3<>/dev/udp/10.0.0.1/9; sleep 60"
    words = [f"bash -c '{server}'" if word == "SERVER" else word for word in line.split()]
    has_command = words[-1] == "--"
    status = execute(
        ["emulate", "--tolerance", "100s", *words, *["bash", "-c", SHOW] * has_command]
    )
    out, errors = capfd.readouterr()
    assert status == 0 or "free the processors" in errors, errors
    results = [json.loads(out)] if "--json" in words else []
    results += [json.loads(Path("out/result.json").read_text())] if "--out" in words else []
    for result in results:
        flow, link = result["scenario"]["flow"][0], result["scenario"]["link"][0]
        assert result["seed"] == (7 if "--seed" in words else 1)
        assert "copa" not in line or flow["sender_options"]["delta"] == 0.1
        assert "codel" not in line or link["queue"] == "codel"
        assert len(result["links"]) == (2 if has_command and "--direction" not in words else 1)
    if has_command:
        named = "--sender" in words or "mine.toml" in words
        assert ("sender=\n" not in errors) == named


@pytest.mark.parametrize(("sender", "own"), OFFERED)
def test_a_command_gets_linux_s_own_sender(sender, own, capfd):
    need_namespaces()
    command = ["sh", "-c", "echo $DUMBBELL_SENDER"]
    assert execute(["emulate", "--sender", sender, "--", *command]) == 0
    assert capfd.readouterr().out == f"{own}\n"


@pytest.mark.parametrize("line", list(SERVE))
def test_serve(line):
    need_bpf()
    name = unique_name()
    words = line.replace("LABEL", name).split() + ["--name", name] * ("LABEL" not in line)
    done = finished("serve", "--duration", "1ms", *words)
    assert done.returncode == 0, done.stderr
    assert f"iperf3 -C {name}" in done.stderr
    assert ("in a daemon" if "--debug" in words else "in the kernel:") in done.stderr
    if "--json" in line:
        assert json.loads(done.stdout.splitlines()[-1])["name"] == name
    else:
        assert done.stdout.startswith("Served 0 connections")


@pytest.mark.parametrize("line", list(EXPORT))
def test_export(line, capsys):
    need_clang()
    assert execute(["export", "--out", "out", *line.replace("LABEL", "8_label").split()]) == 0
    name = "8_label" if "LABEL" in line else "copa" if "copa" in line else "eight"
    assert f"\0{name}\0".encode() in Path(f"out/{name}.bpf.o").read_bytes()
    out = capsys.readouterr().out
    assert json.loads(out)["name"] == name if "--json" in line else name in out

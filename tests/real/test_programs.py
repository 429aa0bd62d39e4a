"""`dumbbell emulate -- COMMAND`, and what it leaves behind."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from real_traffic import (
    PATIENCE,
    eventually,
    finished,
    need_bpf,
    need_namespaces,
    offered,
    started,
)

from dumbbell.cli import execute
from dumbbell.report.folder import OutputFolder

EMULATE = ("emulate", "--tolerance", "100s")
ECHO_SERVER = f"""exec {sys.executable} -c '
import socket
peer, _ = socket.create_server(("", 80)).accept()
peer.sendall(peer.recv(5).upper())'"""
ECHO_CLIENT = """
import os, socket
peer = socket.create_connection((os.environ["DUMBBELL_FAR"], 80))
peer.sendall(b"hello")
print(peer.recv(5).decode(), os.getuid())
"""

pytestmark = pytest.mark.slow


def test_a_command_is_passed_as_typed_and_gives_its_status(capfd):
    need_namespaces()
    words = ["--json", "--help", "a b", "$HOME", "*", "--", "", "é"]
    script = "import json, sys; print(json.dumps(sys.argv[1:])); sys.exit(7)"
    assert execute([*EMULATE, "default", "--", sys.executable, "-c", script, *words]) == 7
    assert json.loads(capfd.readouterr().out) == words


def test_a_missing_command_and_a_failed_server_are_named(capsys, caplog):
    need_namespaces()
    assert execute([*EMULATE, "--", "no-such-program"]) == 127
    assert "cannot run 'no-such-program'" in caplog.text
    assert execute([*EMULATE, "--server", "exit 3", "--", "true"]) == 1
    assert "the server ended with status 3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--server", "true"], "--server needs a command"),
        (["default", "true"], "a command goes after --"),
        (["--"], "expected a command"),
        (["--tolerance", "3"], "--tolerance: '3' has no unit"),
    ],
)
def test_bad_arguments_are_explained(arguments, message, capsys):
    assert execute(["emulate", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_a_user_without_any_privilege_can_emulate():
    need_namespaces()
    user = ["unshare", "--user", "--map-user=1234", "--map-group=1234"]
    if not shutil.which("unshare") or subprocess.run([*user, "true"]).returncode:
        pytest.skip("user namespaces are not allowed")
    client = ["--", sys.executable, "-c", ECHO_CLIENT]
    done = finished(*EMULATE, "--json", "--server", ECHO_SERVER, *client, prefix=user)
    assert done.returncode == 0, done.stderr
    assert "HELLO 1234" in done.stderr
    assert all(link["packets"] >= 2 for link in json.loads(done.stdout)["links"])


def test_iperf3_is_held_to_the_link_by_the_scenario_s_sender(capfd):
    need_namespaces()
    need_bpf()
    if not shutil.which("iperf3"):
        pytest.skip("iperf3 is not installed")
    flags = ["--sender", "qtcp_plus", "--rtt", "10ms", "--server", "iperf3 -s -1"]
    assert execute([*EMULATE, *flags, "--", "sh", "-c", "iperf3 -c $DUMBBELL_FAR -t 1 -R -J"]) == 0
    end = json.loads(capfd.readouterr().out)["end"]
    assert 2e6 < end["sum_received"]["bits_per_second"] < 21e6
    assert end["sender_tcp_congestion"].startswith(("qtcp_plus", "db_"))


def test_a_stalled_emulator_fails_the_run():
    need_namespaces()
    script = """
import socket
input("ready\\n")
socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("10.0.0.2", 9))
input("sent\\n")
"""
    arguments = ["emulate", "--tolerance", "200ms", "--", sys.executable, "-c", script]
    with started(*arguments, stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ready\n"
        # The packet is sent inside the stall, however late this test runs.
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "sent\n"
        time.sleep(0.3)
        process.send_signal(signal.SIGCONT)
        errors = process.communicate("\n", PATIENCE)[1]
    assert process.returncode == 1
    assert "the run is spoiled" in errors


def descendants(pid):
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family[1:]


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def test_two_run_at_once_and_neither_ctrl_c_nor_sigkill_leaves_anything():
    need_namespaces()
    need_bpf()
    interfaces = os.listdir("/sys/class/net")
    stubborn = "trap '' TERM INT HUP; (setsid sleep 100 &); echo $DUMBBELL_SENDER; sleep 100"
    arguments = [*EMULATE, "--sender", "copa", "--server", ECHO_SERVER, "--", "sh", "-c", stubborn]
    with started(*arguments) as first, started(*arguments) as second:
        names = {process.stdout.readline().strip() for process in (first, second)}
        family = descendants(first.pid) + descendants(second.pid)
        assert len(names & set(offered())) == 2
        assert len(family) >= 10
        first.send_signal(signal.SIGINT)
        second.kill()
        assert first.wait(PATIENCE) == 130
        eventually(lambda: not any(map(is_running, family)), 10)
        eventually(lambda: not names & set(offered()), 10)
    assert os.listdir("/sys/class/net") == interfaces


def test_a_command_that_never_started_replaces_nothing(tmp_path):
    line = [*EMULATE, "--out", str(tmp_path), "--overwrite", "--"]
    OutputFolder(tmp_path, "emulate").write({"result.json": b"earlier"})
    assert execute([*line, "no-such-program"]) == 127
    assert (tmp_path / "result.json").read_bytes() == b"earlier"

"""What is new when a sender runs inside the kernel: refusals, failures, `serve` and `export`."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from real_traffic import (
    PATIENCE,
    eventually,
    finished,
    hosting,
    need_bpf,
    need_clang,
    need_namespaces,
    offered,
    serving,
    transfer,
    unique_name,
)

from dumbbell.cli import execute
from dumbbell.emulator.run import emulate
from dumbbell.emulator.traffic import Stream
from dumbbell.errors import AlgorithmError
from dumbbell.interface import Sender, Settings
from dumbbell.interface.policy import Policy
from dumbbell.kernel.in_kernel import InKernel
from dumbbell.kernel.offer import offer
from dumbbell.runtime import catalog

TABLED = """
from dumbbell.interface import Sender, Settings, shared
from dumbbell.interface.policy import PolicyFile
class Options(Settings):
    policy: PolicyFile = None
    @shared
    def segments(self):
        return float(self.policy.tables["segments"]) if self.policy else 5.0
def on_ack(o, s, c, ack):
    c.cwnd = o.segments * c.mss
tabled = Sender(name="tabled", options=Options, on_ack=on_ack, owns_window=True)
"""

pytestmark = pytest.mark.slow


@pytest.fixture
def tabled(tmp_path):
    (tmp_path / "tabled.py").write_text(TABLED)
    return tmp_path / "tabled.py"


@pytest.fixture
def connect():
    """Opens connections on loopback with a congestion control. They close with the test."""
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))

        def connect(name):
            near = stack.enter_context(socket.socket())
            near.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, name.encode())
            near.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1460)
            near.connect(listener.getsockname())
            return near, stack.enter_context(listener.accept()[0])

        yield connect


def window_after_a_transfer(ends):
    transfer(*ends, 200_000)
    return Stream(0, ends[0], 0, 0).read().cwnd_segments


def test_open_connections_keep_their_policy_through_sighup_and_sigkill(tabled, connect):
    path = tabled.with_name("window.npz")
    Policy("tabled", {"segments": np.array(4.0)}).save(path)
    flags = ["--sender", tabled, "--policy", path, "--json-lines", "--interval", "50ms"]
    with serving(*flags) as (process, name):
        lines = map(json.loads, process.stdout)
        assert next(lines)["runs_in"] == "kernel"
        opened = [connect(name)]
        path.write_bytes(b"half a file")
        process.send_signal(signal.SIGHUP)
        assert any("Keeping the earlier policy" in line for line in process.stderr)
        assert window_after_a_transfer(connect(name)) == 4
        for reloads, segments in enumerate((6.0, 9.0), 1):
            path.unlink()
            Policy("tabled", {"segments": np.array(segments)}).save(path)
            process.send_signal(signal.SIGHUP)
            assert any(line["reloads"] == reloads for line in lines)
            opened.append(connect(name))
        counts = next(line for line in lines if line["connections"] == 4)
        assert (counts["open"], counts["fallbacks"]) == (4, 0)
        process.kill()
        eventually(lambda: name not in offered(), 10)
        assert [window_after_a_transfer(ends) for ends in opened] == [4, 6, 9]


CROWD = """
import resource, socket, struct, sys
resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
listener, held = socket.create_server(("127.0.0.1", 0)), []
for _ in range(int(sys.argv[2])):
    near = socket.socket()
    near.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, sys.argv[1].encode())
    near.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 0))
    near.connect(listener.getsockname())
    near.sendall(b"x")
    held += near, listener.accept()[0]
print("open", flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize(("sender", "count"), [("cubic", 20_000), ("qtcp", 1000)])
def test_thousands_of_connections_at_once_have_no_fallback(sender, count):
    """Four processes hold them, since one may not have that many descriptors."""
    sender = catalog.resolve("sender", sender)
    with hosting(sender, InKernel) as (server, name), contextlib.ExitStack() as stack:
        command = [sys.executable, "-c", CROWD, name, str(count // 4)]
        for _ in range(4):
            crowd = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            assert stack.enter_context(crowd).stdout.readline() == b"open\n"
        totals = server.totals()
    assert (totals.connections, totals.open, totals.fallbacks) == (count, count, 0)
    assert totals.acks > count / 2


def past_the_end(o, s, c, ack):
    c.cwnd = (4.0, 5.0)[int(c.delivered > 5e4) * 2] * c.mss


def endless(o, s, c, ack):
    c.cwnd = 4 * c.mss
    while c.delivered > 5e4:
        c.cwnd = 9 * c.mss - c.cwnd


@pytest.mark.parametrize(
    ("hook", "message"), [(past_the_end, "raised IndexError.* in on_ack"), (endless, "its loops")]
)
def test_a_hook_that_fails_drops_only_its_connection_to_reno(hook, message, connect):
    with hosting(Sender(name="faulty", on_ack=hook, owns_window=True)) as (server, name):
        failing, other = connect(name), connect(name)
        assert window_after_a_transfer(failing) > 5
        transfer(*other, 20_000)
        assert Stream(0, other[0], 0, 0).read().cwnd_segments == 4
        assert server.totals().fallbacks == 1
        with pytest.raises(AlgorithmError, match=message):
            server.check()


@pytest.mark.parametrize(
    ("line", "reason"),
    [("np.ones(int(c.mss)).sum()", "it makes an array"), ("math.erf(c.srtt)", "there is no erf")],
)
def test_what_bpf_cannot_do_is_named_with_its_line(line, reason, tmp_path, capsys, caplog):
    need_bpf()
    plugin = tmp_path / "odd.py"
    plugin.write_text(
        "import math, numpy as np, dumbbell.interface\n"
        f"def extra(c):\n    return {line}\n"
        "def on_ack(o, s, c, ack):\n    c.cwnd = 4 * c.mss + extra(c)\n"
        "odd = dumbbell.interface.Sender(name='odd', on_ack=on_ack)\n"
    )
    assert execute(["export", "--sender", str(plugin), "--out", str(tmp_path / "out")]) == 2
    assert f"odd.py, line 3: {reason}" in capsys.readouterr().err
    sender = catalog.resolve("sender", str(plugin))
    with offer(sender, Settings(), unique_name()) as server:
        assert server.place == "in a daemon" and f"odd.py, line 3: {reason}" in caplog.text


def test_without_root_serve_says_what_it_needs():
    need_bpf()
    done = finished("serve", "--duration", "1ms", prefix=["unshare", "--user"])
    assert done.returncode == 1
    assert "needs root, to load a BPF program; run it with sudo" in done.stderr


def test_an_export_loads_with_bpftool_alone(tabled, tmp_path, connect, capsys):
    need_bpf()
    if not Path("/usr/sbin/bpftool").exists():
        pytest.skip("bpftool is not installed")
    name, out = unique_name(), tmp_path / "out"
    line = ["export", "--sender", str(tabled), "--name", name, "--out", str(out), "--json"]
    assert execute(line) == 0
    files = json.loads(capsys.readouterr().out)["files"]
    assert {f"{name}.bpf.o", f"dumbbell-{name}.service", "README.md"} < set(files)
    assert set(files) <= set(os.listdir(out))
    assert [execute(line), execute([*line, "--overwrite"])] == [2, 0]
    script = ["sh", out / "load.sh"]
    for load in (script, ["/usr/sbin/bpftool", "struct_ops", "register", out / f"{name}.bpf.o"]):
        subprocess.run(load, check=True, timeout=PATIENCE)
        try:
            assert window_after_a_transfer(connect(name)) == 5
            assert b"already has" in subprocess.run(script, capture_output=True).stderr
        finally:
            subprocess.run([*script, "remove"], check=True)
        assert name not in offered()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--sender", "cubic"], "Linux has its own 'cubic'"),
        (["--sender", "dctcp"], "exact ECN feedback"),
        (["--name", "../up"], "up to 15 letters"),
    ],
)
def test_a_bad_export_is_explained_and_writes_nothing(flags, message, tmp_path, capsys):
    need_clang()
    assert execute(["export", "--out", str(tmp_path / "out"), *flags]) == 2
    assert message in capsys.readouterr().err and not os.listdir(tmp_path)


@pytest.mark.slow
def test_qtcp_plus_fills_a_real_link_with_no_queue():
    """The link has real-time priority and the sender is in the kernel, so load matters little."""
    need_namespaces()
    need_bpf()
    path = {"rate": "50Mbps", "rtt": "40ms", "buffer": "2bdp", "flows": 2, "tolerance": 100.0}
    learner = emulate(sender="qtcp_plus", duration="8s", warmup="4s", **path).links[0]
    cubic = emulate(sender="cubic", duration="4s", warmup="2s", **path).links[0]
    assert learner.utilization > 0.97 and learner.queue_delay_mean_ms < 1.0
    assert cubic.queue_delay_mean_ms > 50

"""Senders in the kernel's TCP."""

import contextlib
import json
import signal
import socket
import time
from pathlib import Path

import pytest
from real_traffic import (
    IN_KERNEL,
    PATIENCE,
    connection,
    eventually,
    hosting,
    need_bpf,
    need_namespaces,
    offered,
    serving,
    transfer,
)
from support import MSS, network

from dumbbell.cli import execute
from dumbbell.emulator.testbed import Testbed
from dumbbell.emulator.traffic import Stream
from dumbbell.errors import AlgorithmError
from dumbbell.interface import Record, Sender, Settings
from dumbbell.kernel import shim
from dumbbell.kernel.daemon import Daemon
from dumbbell.scenario import load_scenario

DEFAULT = Path("/proc/sys/net/ipv4/tcp_congestion_control")

pytestmark = pytest.mark.slow


class Options(Settings):
    window: float = 7.0
    pacing: float = 0.0


class Seen(Record):
    acked: float
    lost: float
    least_rtt: float
    fastest: float
    rounds: int
    congestions: int
    recoveries: int
    timeouts: int
    restarts: int
    ticks: int


def hold(o, s, c):
    c.cwnd = c.ssthresh = o.window * c.mss
    c.pacing_rate = o.pacing


def start(o, s, c):
    s.least_rtt = 1e9
    c.timer = c.now + 0.01
    hold(o, s, c)


def on_ack(o, s, c, ack):
    s.acked += ack.acked
    s.lost += ack.lost
    s.rounds += ack.round_start
    s.fastest = max(s.fastest, ack.delivery_rate)
    if ack.rtt > 0.0:
        s.least_rtt = min(s.least_rtt, ack.rtt)
    hold(o, s, c)


def on_congestion(o, s, c):
    s.congestions += 1


def on_recovered(o, s, c):
    s.recoveries += 1


def on_timeout(o, s, c):
    s.timeouts += 1


def on_restart(o, s, c):
    s.restarts += 1


def on_timer(o, s, c):
    s.ticks += 1
    c.timer = c.now + 0.01


witness = Sender(
    name="witness",
    options=Options,
    state=Seen,
    start=start,
    on_ack=on_ack,
    on_congestion=on_congestion,
    on_recovered=on_recovered,
    on_timeout=on_timeout,
    on_restart=on_restart,
    on_timer=on_timer,
    owns_window=True,
)


@contextlib.contextmanager
def across(control, rtt="20ms", **link):
    need_namespaces()
    testbed = Testbed(load_scenario(network(link=link, rtt=rtt)), "up")
    with testbed.running() as sides, connection(sides, control) as ends:
        yield ends


def window(handle):
    return Stream(0, handle, 0, 0).read().cwnd_segments


def seen(server, handle, size):
    """The sender's state, once it has heard of `size` bytes."""
    state = server.state(eventually(lambda: server.peers().get(handle.getsockname()[1])))
    eventually(lambda: state.acked >= size)
    return state


@pytest.mark.parametrize("host", [IN_KERNEL, Daemon], ids=["kernel", "daemon"])
def test_the_law_sees_every_ack_and_its_window_holds(host):
    with hosting(witness, host) as (server, name), across(name) as (near, far):
        began = time.monotonic()
        transfer(near, far, 140 * MSS)
        state = seen(server, near, 140 * MSS)
        assert window(near) == 7
        assert 140 <= state.acked / MSS < 145
        assert 0.0206 <= state.least_rtt < 0.03
        assert 18 <= state.rounds <= 25
        assert 0.5 < state.fastest / (8 * 7 * MSS / 0.0206) < 1.5
        assert 35 <= state.ticks <= 100 * (time.monotonic() - began) + 50
        restarts = state.restarts
        time.sleep(0.1)
        transfer(near, far, MSS)
        eventually(lambda: state.restarts > restarts)


def test_the_pacing_rate_holds_a_large_window_back():
    with hosting(witness, window=500, pacing=4e6) as (_, name), across(name) as (near, far):
        began = time.monotonic()
        transfer(near, far, 400_000)
        assert 0.7 < time.monotonic() - began < 3  # the link alone would take 0.2 s


def test_the_law_hears_of_losses_and_of_an_outage():
    schedule = [{"rate": "10Mbps", "for": "0.4s"}, {"rate": "0Mbps", "for": "0.6s"}]
    with (
        hosting(witness, window=20) as (server, name),
        across(name, "10ms", schedule=schedule, loss=0.02) as (near, far),
    ):
        transfer(near, far, 600_000)
        state = seen(server, near, 600_000)
        assert state.lost > 0 and state.timeouts > 0
        assert state.congestions >= state.recoveries > 0


def quarter(o, s, c):
    c.ssthresh = 0.25 * c.cwnd


def open_wide(o, s, c):
    c.cwnd = 80 * c.mss


@pytest.mark.parametrize("host", [IN_KERNEL, Daemon], ids=["kernel", "daemon"])
def test_a_reduction_ends_at_the_law_s_threshold(host):
    sender = Sender(name="quarter", start=open_wide, on_congestion=quarter)
    with (
        hosting(sender, host) as (_, name),
        across(name, rate="10Mbps", buffer="30p") as (near, far),
    ):
        transfer(near, far, 600_000)
        assert window(near) in (20, 5)  # Reno's would be 40, and growing


def nonsense(o, s, c, ack):
    c.cwnd = -1.0


def test_a_broken_law_is_named_and_its_flow_goes_on():
    with hosting(Sender(name="broken", on_ack=nonsense)) as (server, name), across(name) as ends:
        transfer(*ends, 500_000)
        with pytest.raises(AlgorithmError, match="'broken' set cwnd = -1"):
            server.check()


def test_a_file_survives_a_lossy_link_and_the_death_of_serve():
    default = DEFAULT.read_text()
    with serving() as (process, name), across(name, "4ms", loss=0.01) as (near, far):
        assert DEFAULT.read_text() == default
        transfer(near, far, 500_000)
        transfer(near, far, 2_000_000, lambda received: received > 300_000 and process.kill())
        eventually(lambda: name not in offered(), 10)


def test_a_flow_is_reno_within_a_second_of_the_daemon_s_stall_and_recovers_after_it(tmp_path):
    plugin = tmp_path / "small.py"
    plugin.write_text(
        "from dumbbell.interface import Sender\n"
        "def on_ack(o, s, c, ack):\n"
        "    c.cwnd = 4 * c.mss\n"
        "small = Sender(name='small', on_ack=on_ack, owns_window=True)\n"
    )
    with (
        serving("--sender", plugin, "--json", "--debug") as (process, name),
        across(name, "4ms") as (near, far),
    ):

        def settles():
            transfer(near, far, 40 * MSS)
            return window(near) == 4

        eventually(settles, 10)
        process.send_signal(signal.SIGSTOP)
        time.sleep(0.9)
        transfer(near, far, 20 * MSS)
        assert window(near) > 4
        process.send_signal(signal.SIGCONT)
        eventually(settles, 10)
        process.terminate()
        assert json.loads(process.communicate(timeout=PATIENCE)[0])["lapses"] >= 1


def resident_kilobytes(pid):
    """Its own memory. The ring that it shares with the kernel has a fixed size."""
    return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0])


def wave(listener, name, count):
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            client = stack.enter_context(socket.socket())
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, name.encode())
            client.connect(listener.getsockname())
            peer = stack.enter_context(listener.accept()[0])
            client.sendall(bytes(20_000))
            assert len(peer.recv(20_000, socket.MSG_WAITALL)) == 20_000
        time.sleep(0.05)


def test_serve_holds_200_connections_that_come_and_go_in_flat_memory():
    with serving("--json") as (process, name), socket.create_server(("127.0.0.1", 0)) as listener:
        sizes = []
        for _ in range(20):
            wave(listener, name, 200)
            sizes.append(resident_kilobytes(process.pid))
        process.send_signal(signal.SIGINT)
        totals = json.loads(process.communicate(timeout=PATIENCE)[0])
        assert process.returncode == 0
    assert totals["connections"] >= 4000
    assert sizes[-1] - sizes[4] < 500
    assert name not in offered()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--name", "far_too_long_for_linux"], "up to 15 letters"),
        (["--name", 'a"b'], "up to 15 letters"),
        (["--sender", "qtcp_pluss"], "did you mean 'qtcp_plus'"),
        (["--sender", "prague"], "exact ECN feedback"),
        (["--policy", "missing.npz"], "cannot read the policy"),
        (["--sender", "newreno", "--set", "beta=1"], "unknown key 'beta'"),
        (["--sender", "newreno:beta=1"], "unknown key 'beta'"),
    ],
)
def test_bad_input_is_explained(flags, message, capsys):
    assert execute(["serve", "--duration", "1ms", *flags]) == 2
    assert message in capsys.readouterr().err


def test_a_name_that_is_taken_is_refused(capsys):
    need_bpf()
    assert execute(["serve", "--duration", "1ms", "--name", "reno"]) == 2
    assert "already has a congestion control named 'reno'" in capsys.readouterr().err


def test_a_missing_tool_is_named_with_its_package(monkeypatch, capsys, tmp_path):
    need_bpf()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert execute(["serve", "--duration", "1ms"]) == 1
    assert "needs clang; on Debian or Ubuntu, run `apt install" in capsys.readouterr().err
    monkeypatch.setattr(shim, "BTF", tmp_path / "vmlinux")
    assert "CONFIG_DEBUG_INFO_BTF" in shim.obstacle()

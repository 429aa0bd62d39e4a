"""Opening a connection, the data that its application offers, and its deadlines."""

import math

from dumbbell.interface.rng import bits
from dumbbell.native.primitives import choose, clear, item_size, libc
from dumbbell.runtime import driver
from dumbbell.sim.link import MIN_TIMER_GAP
from dumbbell.sim.tcp import rate, recovery, timers
from dumbbell.sim.tcp.receiver import QUICK_ACKS
from dumbbell.sim.tcp.state import Socket, Stack, bytes_sent, pipe, update_in_flight
from dumbbell.units import HEADER_BYTES


def wipe(tcp: Socket) -> None:
    """Zero a socket for its next connection, but keep the memory that it owns.

    Connections that carry messages last until their group stops, so none of them comes here.
    """
    board, runs = tcp.board, tcp.receiver.runs
    libc("memset", runs.address, 0, runs.length * item_size(runs))
    group, state, slot, wake, app = tcp.group, tcp.state, tcp.slot, tcp.wake, tcp.app
    a, b = board.segments, board.resent.seqs
    c, d = board.to_resend.seqs, board.to_resend_first.seqs
    addresses = runs.address, a.address, b.address, c.address, d.address
    lengths = runs.length, a.length, b.length, c.length, d.length
    clear(tcp)
    runs.address, a.address, b.address, c.address, d.address = addresses
    runs.length, a.length, b.length, c.length, d.length = lengths
    tcp.group, tcp.state, tcp.slot, tcp.wake, tcp.app = group, state, slot, wake, app


def connect(tcp: Socket, handshake_rtt: float, now: float) -> None:
    """Begin a wiped socket's transfer as its handshake ends."""
    c, group, transfer = tcp.c, tcp.group, tcp.transfer
    tcp.last = (transfer.size - 1) // group.mss
    tcp.last_size = transfer.size - tcp.last * group.mss
    tcp.available = 0 if group.messages else tcp.last + 1
    c.random.state = transfer.seed
    c.random.state = bits(c.random)
    c.now = now
    c.mss = group.mss
    c.packet_size = group.mss + HEADER_BYTES
    tcp.hooks, tcp.owns_window = group.hooks, group.owns_window
    tcp.skips_rate = group.skips_rate
    tcp.retransmit_at = tcp.pace_at = math.inf
    tcp.receiver.quick = QUICK_ACKS
    timers.first_estimate(tcp, handshake_rtt)
    driver.start(tcp, group.initial_window * c.mss, math.inf)


def set_paused(tcp: Socket, paused: bool, now: float) -> None:
    """A stream pauses or resumes. What it has sent is still delivered."""
    if tcp.paused and not paused:
        resume(tcp, now)
    tcp.paused = paused
    tcp.available = tcp.board.nxt if paused else tcp.last + 1


def write(tcp: Socket, total: int, now: float) -> None:
    """The application's messages now come to `total` bytes. Waiting bytes fill whole segments."""
    if tcp.written and tcp.available == tcp.board.nxt:
        resume(tcp, now)
    tcp.written = total
    mss = tcp.group.mss
    tcp.available = tcp.board.nxt + (total - bytes_sent(tcp) + mss - 1) // mss


def shut_down(tcp: Socket) -> None:
    """A stream ends with what it has sent, and messages that have been written are all sent."""
    tcp.is_shut = True
    if not tcp.group.messages:
        tcp.available = tcp.board.nxt


def resume(tcp: Socket, now: float) -> None:
    """Data comes after it had run out. As in Linux, only this marks samples as app-limited."""
    board = tcp.board
    if not board.lost and float(pipe(tcp) + 1) * tcp.c.mss <= max(tcp.c.cwnd, tcp.c.mss):
        rate.on_app_limited(tcp, pipe(tcp))
    if board.una == board.nxt:
        update_in_flight(tcp)
        idle_rtos = (now - tcp.first_sent_at) // tcp.estimator.rto
        driver.restart(tcp, idle_rtos, tcp.group.initial_window * tcp.c.mss)


def on_deadline(stack: Stack, tcp: Socket, now: float) -> None:
    """Act on whichever of the sender's deadlines have come."""
    if tcp.retransmit_at <= now:
        recovery.on_timer(stack, tcp, now)
    if tcp.c.timer <= now:
        update_in_flight(tcp)
        driver.fire_timer(tcp, MIN_TIMER_GAP)


def next_deadline(tcp: Socket, horizon: float) -> float:
    """The retransmission timer counts only if it is due by `horizon`."""
    retransmit_at = choose(tcp.retransmit_at <= horizon, tcp.retransmit_at, math.inf)
    return min(min(retransmit_at, tcp.pace_at), min(tcp.app_wake, tcp.c.timer))


def is_finished(tcp: Socket) -> bool:
    """Everything is acknowledged and the application will write no more."""
    if tcp.board.una < tcp.available or not tcp.group.reliable:
        return False
    return tcp.board.una > tcp.last or tcp.is_shut

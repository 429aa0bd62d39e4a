"""Host a sender in aioquic: turn its events into the sender's, and apply the window and the rate.

aioquic finds losses and retransmits. The smoothed RTT, delivery rates and use of the window come
from the simulator's own code, run as plain Python on a `Socket` whose scoreboard only counts
packets. The compiled driver calls the hooks. Sizes count whole datagrams.
"""

import functools
import math
import random
from collections.abc import Callable, Iterable
from typing import Any

from aioquic.quic.congestion.base import K_MINIMUM_WINDOW, QuicCongestionControl
from aioquic.quic.packet_builder import QuicSentPacket
from aioquic.quic.recovery import QuicPacketRecovery

from dumbbell import limits
from dumbbell.errors import AlgorithmError
from dumbbell.interface import LOSS, OPEN, RECOVERY, Ack, Sender
from dumbbell.native import loader
from dumbbell.native.entry import Entry
from dumbbell.native.records import address_of, layout, new
from dumbbell.quic.pacer import TokenBucket
from dumbbell.runtime import driver
from dumbbell.runtime.binding import Binding
from dumbbell.sim.tcp import output, rate, timers
from dumbbell.sim.tcp.state import Segment, Socket

UDP_HEADER_BYTES = 28  # with IPv4's
# RFC 9002, section 7.7: a sender with no rate of its own is paced a little above its window's.
PACING_GAIN = 1.25
SLOW_START_PACING_GAIN = 2.0


@functools.cache
def compiled() -> loader.Library:
    """The driver's functions that call hooks."""
    d = layout(driver.Driver)
    entries = [
        Entry(driver.start, (d, float, float)),
        Entry(driver.on_ack, (d, layout(Ack))),
        Entry(driver.begin_reduction, (d, int, float)),
        Entry(driver.time_out, (d,)),
        Entry(driver.reopen, (d,)),
        Entry(driver.restart, (d, float, float)),
        Entry(driver.advance_clock, (d, float)),
    ]
    return loader.load("the QUIC host", {entry.function.__name__: entry for entry in entries})


class Controller(QuicCongestionControl):
    """Also the connection's pacer. The sender starts at the handshake's first RTT sample."""

    def __init__(self, binding: Binding, *, max_datagram_size: int) -> None:
        super().__init__(max_datagram_size=max_datagram_size)
        assert isinstance(binding.algorithm, Sender)
        self._binding, self._state = binding, new(binding.algorithm.state, binding.options)
        self._driver = {name: compiled().function(name) for name in compiled().addresses}
        self._socket = new(Socket, hooks=address_of(binding.hooks), state=address_of(self._state))
        self._socket.owns_window = binding.algorithm.owns_window
        self.c = self._socket.c
        self.c.random.state = random.getrandbits(63)
        self._started = False
        self._segments: dict[int, Segment] = {}  # in flight, by the packet's identity
        self._recovery_began = -math.inf  # recovery ends with a packet sent after this
        self._bucket = TokenBucket()
        self._built = 0  # packets that aioquic has built and not yet reported
        self._unused_offer = False  # a packet was allowed, and none has been built since
        self._clear_event()
        self.update_max_datagram_size(max_datagram_size=max_datagram_size)

    def _clear_event(self) -> None:
        """Forget what the last ACK or loss timer showed."""
        self._ack = new(Ack)
        self._newest: Segment | None = None  # of the packets acknowledged
        self._newest_loss = -math.inf  # when the newest of the packets lost was sent
        self._timed_out = False

    def update_max_datagram_size(self, *, max_datagram_size: int) -> None:
        self.c.mss = max_datagram_size
        self.c.packet_size = max_datagram_size + UDP_HEADER_BYTES
        if not self._started:
            super().update_max_datagram_size(max_datagram_size=max_datagram_size)
            self._initial_window = self.congestion_window

    def get_log_data(self) -> dict[str, Any]:
        return super().get_log_data() | {"pacing_rate": round(8 * self._pacing_rate())}

    def on_packet_sent(self, *, packet: QuicSentPacket) -> None:
        c, tcp = self.c, self._socket
        self._advance_clock(packet.sent_time or 0.0)
        if self._started and not tcp.board.flight and tcp.app_limited_until > c.delivered:
            idle_rtos = (c.now - tcp.first_sent_at) // tcp.estimator.rto
            self._drive("restart", idle_rtos, self._initial_window)
        segment = self._segments[id(packet)] = new(Segment, sent_at=c.now, order=tcp.board.nxt)
        rate.on_send(tcp, segment, tcp.board.flight, c.now)
        self._forget_losses(min(tcp.board.lost, 1))  # this packet stands for a retransmission
        tcp.board.nxt += 1
        tcp.board.flight += 1
        c.sent += packet.sent_bytes
        self.bytes_in_flight += packet.sent_bytes
        segment.tx_in_flight = self.bytes_in_flight  # datagrams are not all of one size
        output.note_usage(tcp, self._is_full())
        self._bucket.spend(packet.sent_bytes if self._started else 0)
        self._built = 0

    def on_packet_acked(self, *, now: float, packet: QuicSentPacket) -> None:
        self._advance_clock(now)
        self._note_unused_offer()
        if self._newest is None:
            self._ack.prior_in_flight = self.bytes_in_flight
        segment = self._settle(packet)
        if self._newest is None or segment.order > self._newest.order:
            self._newest = segment
        self._ack.acked += packet.sent_bytes
        self.c.delivered += packet.sent_bytes

    def on_rtt_measurement(self, *, now: float, rtt: float) -> None:
        self._advance_clock(now)
        rtt = max(rtt, limits.MIN_RTT)
        if self._started:
            timers.update_estimate(self._socket, rtt)
            driver.note_rtt(self._socket, self._ack, rtt)
        else:
            self._started = True
            self._clear_event()  # the handshake's ACK is not reported to the sender
            self._socket.first_sent_at = now
            timers.first_estimate(self._socket, rtt)
            self._drive("start", self._initial_window, math.inf)

    def on_packets_lost(self, *, now: float, packets: Iterable[QuicSentPacket]) -> None:
        self._advance_clock(now)
        for packet in packets:
            self._newest_loss = max(self._newest_loss, self._settle(packet, lost=True).sent_at)
            self._ack.lost += packet.sent_bytes
            self.c.lost += packet.sent_bytes

    def on_packets_expired(self, *, packets: Iterable[QuicSentPacket]) -> None:
        for packet in packets:
            self._settle(packet)

    def on_persistent_congestion(self) -> None:
        self._timed_out = True

    def handle_event(self, handler: Callable[..., None], **keywords: Any) -> None:
        """Let aioquic handle an ACK or its loss timer, and then tell the sender in TCP's order."""
        handler(**keywords)
        c, ack, newest = self.c, self._ack, self._newest
        if self._started:
            if self._timed_out:  # persistent congestion is QUIC's counterpart of a timeout
                if c.phase == OPEN:
                    self._drive("begin_reduction", LOSS, ack.lost)
                self._drive("time_out")
                self._recovery_began, ack.lost = c.now, 0.0
            if max(self._newest_loss, newest.sent_at if newest else 0.0) > self._recovery_began:
                self._drive("reopen")
            if self._newest_loss > self._recovery_began:
                self._recovery_began = c.now
                self._drive("begin_reduction", RECOVERY, 0.0)
            if newest:
                rate.sample(self._socket, newest, ack, c.now)
                ack.growth = ack.acked
                self._drive("on_ack", address_of(ack))
            if self._is_full():
                output.note_usage(self._socket, True)
        self._clear_event()

    def next_send_time(self, now: float) -> float | None:
        """None to send now. aioquic asks before each packet."""
        c = self.c
        if not self._started:
            return None
        self._note_unused_offer()
        if now != c.now:
            self._built = 0
        self._advance_clock(now)
        promised, pace = self._built * c.mss, self._pacing_rate()
        burst = c.send_quantum - c.mss if c.pacing_rate else c.mss
        self._bucket.fill(now, pace, burst)
        if wait := self._bucket.wait(pace, promised):
            return now + wait
        self._unused_offer = not self._is_full(promised)
        return None

    def update_rate(self, **_: float) -> None:
        """The pacing rate that aioquic works out goes unused."""

    def update_after_send(self, now: float) -> None:
        """A packet has been built. A bare ACK is never reported as sent, and so costs nothing."""
        self._built += 1
        self._unused_offer = False

    def _note_unused_offer(self) -> None:
        """The window and the pacer allowed a packet and none came: the application has no data."""
        if self._unused_offer:
            self._unused_offer = False
            self._forget_losses(self._socket.board.lost)
            rate.on_app_limited(self._socket, self._socket.board.flight)

    def _forget_losses(self, count: int) -> None:
        """As in TCP, lost data is outstanding, and the flow is not idle, until it is sent again."""
        self._socket.board.lost -= count
        self._socket.board.una += count

    def _settle(self, packet: QuicSentPacket, lost: bool = False) -> Segment:
        self.bytes_in_flight -= packet.sent_bytes
        self._socket.board.lost += lost
        self._socket.board.una += not lost
        self._socket.board.flight -= 1
        return self._segments.pop(id(packet))

    def _is_full(self, promised: float = 0.0) -> bool:
        return self.bytes_in_flight + promised + self.c.mss > self.congestion_window

    def _advance_clock(self, now: float) -> None:
        if self._started and self.c.timer <= now:
            self._drive("advance_clock", now)
        self.c.now = now

    def _drive(self, function: str, *arguments: float) -> None:
        """Call one of the driver's functions, and give aioquic the window that results."""
        c = self.c
        c.in_flight = self.bytes_in_flight
        try:
            self._driver[function](address_of(self._socket), *arguments)
        except Exception as error:
            raise AlgorithmError(self._binding.failure() or str(error)) from None
        if driver.host_sets_window(self._socket):  # at once, without PRR (RFC 9002, section 7.3.2)
            c.cwnd = min(c.cwnd, c.ssthresh)
        self.congestion_window = int(max(c.cwnd, K_MINIMUM_WINDOW * c.mss))
        self.ssthresh = int(c.ssthresh) if c.ssthresh < math.inf else None

    def _pacing_rate(self) -> float:
        """In bytes a second."""
        c = self.c
        if c.pacing_rate or not self._started:
            return c.pacing_rate / 8
        gain = SLOW_START_PACING_GAIN if c.cwnd < c.ssthresh else PACING_GAIN
        return gain * self.congestion_window / c.srtt


def extend_recovery() -> None:
    """aioquic has no hook for pacing, or for the end of an ACK. Add both where our senders run.

    This is the one use of its private names. Other connections are left as they are.
    """
    original = QuicPacketRecovery.__init__

    @functools.wraps(original)
    def initialize(self: QuicPacketRecovery, **keywords: Any) -> None:
        original(self, **keywords)
        if isinstance(self._cc, Controller):
            self._pacer = self._cc  # type: ignore[assignment]
            for name in ("on_ack_received", "on_loss_detection_timeout"):
                setattr(self, name, functools.partial(self._cc.handle_event, getattr(self, name)))

    QuicPacketRecovery.__init__ = initialize  # type: ignore[method-assign]

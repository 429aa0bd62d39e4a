"""Delivery-rate samples, as in Linux's tcp_rate.c."""

from dumbbell.interface import Ack
from dumbbell.native.primitives import likely, unlikely
from dumbbell.runtime import driver
from dumbbell.sim.tcp.state import Segment, Socket

# These are worked out only for a sender that reads one of them.
ACK_FIELDS = "prior_lost", "tx_in_flight", "app_limited", "interval", "delivery_rate"


def on_send(tcp: Socket, segment: Segment, in_flight: int, now: float) -> None:
    """`in_flight` counts the segments in the network before this one."""
    if unlikely(tcp.board.una == tcp.board.nxt):  # an idle time is no part of any interval
        tcp.first_sent_at = tcp.delivered_at = now
    segment.delivered = tcp.c.delivered
    if tcp.skips_rate:
        return
    segment.delivered_at = tcp.delivered_at
    segment.first_sent_at = tcp.first_sent_at
    segment.prior_lost = tcp.c.lost
    segment.tx_in_flight = float(in_flight + 1) * tcp.c.mss
    segment.app_limited = tcp.app_limited_until > tcp.c.delivered


def on_app_limited(tcp: Socket, in_flight: int) -> None:
    tcp.app_limited_until = tcp.c.delivered + float(in_flight + 1) * tcp.c.mss


def sample(tcp: Socket, newest: Segment, ack: Ack, now: float) -> None:
    c = tcp.c
    tcp.delivered_at = now
    tcp.first_sent_at = newest.sent_at
    ack.sent_at = newest.sent_at
    ack.prior_delivered = newest.delivered
    driver.note_round(tcp, ack)
    if tcp.skips_rate:
        return
    ack.prior_lost = newest.prior_lost
    ack.tx_in_flight = newest.tx_in_flight
    ack.app_limited = newest.app_limited
    # The longer of the send and ACK intervals, since compressed ACKs would overstate the rate.
    ack.interval = max(newest.sent_at - newest.first_sent_at, now - newest.delivered_at)
    if likely(ack.interval >= c.min_rtt):
        ack.delivery_rate = 8.0 * (c.delivered - newest.delivered) / ack.interval

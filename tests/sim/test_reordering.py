"""What TCP does when packets are late and not lost."""

import pytest
from scripted import Story
from support import MSS, network

import dumbbell
from dumbbell.interface import OPEN, RECOVERY
from dumbbell.sim.simulation import Simulation


class Late:
    """A Reno flow at 100 ms that sends a segment each 10 ms. `hold` makes the next one late."""

    def __init__(self, **flow):
        link = {"rate": "12Gbps", "buffer": "1000p"}
        flow = {"rtt": "100ms", "max_rate": "1.2Mbps", "delayed_ack": False, **flow}
        self.sim = Simulation(dumbbell.load_scenario(network("100s", link=link, **flow)))
        self.sim.version = "any network"  # since its wire changes during the run
        self.wire = self.sim.links[0].record.wire
        self.wait(1.005)
        self.tcp = self.sim.socket(0)

    def wait(self, time):
        self.sim.advance(self.sim.now + time)

    def hold(self, by):
        self.wire.reorders, self.wire.late_share, self.wire.late_by = True, 1.0, by
        self.wait(0.01)
        self.wire.late_share = 0.0

    def lose(self):
        self.wire.lossy, self.wire.loss = True, 1.0
        self.wait(0.01)
        self.wire.loss = 0.0

    @property
    def retransmits(self):
        return self.sim.flows["totals"]["retransmits"][0]


def test_a_segment_late_by_under_a_quarter_of_the_rtt_is_not_sent_again():
    flow = Late()
    flow.hold(0.024)
    flow.wait(1)
    assert flow.retransmits == 0 and flow.tcp.board.reordering_seen


@pytest.mark.parametrize("sack", [True, False])
def test_the_late_originals_ack_undoes_the_recovery(sack):
    flow = Late(sack=sack)
    before = flow.tcp.c.cwnd
    flow.hold(0.065)  # it leaves at 1.01 s, so its ACK comes at 1.175 s
    flow.wait(0.155)
    assert (flow.tcp.c.phase, flow.tcp.c.ssthresh) == (RECOVERY, pytest.approx(before / 2, abs=MSS))
    flow.wait(0.01)
    assert (flow.tcp.c.phase, flow.retransmits) == (OPEN, 1)
    assert flow.tcp.c.cwnd >= before and flow.tcp.c.ssthresh == float("inf")


def test_a_dsack_undoes_a_recovery_that_has_ended():
    flow = Late()
    before = flow.tcp.c.cwnd
    flow.hold(0.5)  # the retransmission overtakes it
    flow.wait(0.59)
    assert flow.tcp.c.phase == OPEN and flow.tcp.c.ssthresh < before
    flow.wait(0.01)
    assert flow.tcp.c.cwnd >= before and flow.tcp.c.ssthresh == float("inf")


def test_a_real_loss_beside_a_late_segment_is_not_undone():
    flow = Late()
    flow.lose()
    flow.hold(0.065)
    flow.wait(1)
    assert flow.retransmits == 2 and flow.tcp.c.ssthresh < float("inf")


def test_each_dsack_widens_the_window_by_a_quarter_rtt_for_16_recoveries():
    flow, counts = Late(), []
    for _ in range(4):  # the window is 25, 50 and then 75 ms
        flow.hold(0.065)
        flow.wait(1)
        counts.append(flow.retransmits)
    assert counts == [1, 2, 2, 2]
    steps = []
    for _ in range(16):
        flow.lose()
        flow.wait(2)
        steps.append(flow.tcp.reordering.extra_steps)
    assert steps == [2] * 15 + [0]


def test_a_dsack_names_the_segment_that_came_twice():
    story = Story("3s", size=f"{4 * MSS}B", drop_acks=range(4))  # so a probe repeats the last
    (ack,) = story.acks[story.acks["duplicate"]]
    assert ack["seq"] + ack["duplicate_at"] == 3


@pytest.mark.parametrize("sender", ["newreno", "cubic", "bbr"])
def test_a_flow_fills_a_link_that_reorders(sender):
    link = {"reorder": {"share": "1%", "by": "15ms"}}
    flow = dumbbell.run(network("20s", "5s", link, sender=sender)).flows[0]
    assert flow.goodput_mbps > 0.9 * flow.fair_goodput_mbps


def test_an_overtaken_ack_reports_no_marks():
    scenario = network("10s", "2s", {"queue": "dualpi2"}, sender="prague", ack_path=["back"])
    back = {"name": "back", "rate": "20Mbps", "reorder": {"share": "20%", "by": "5ms"}}
    scenario["link"].append(back)
    assert dumbbell.run(scenario).links[0].utilization > 0.8

"""Share the networks of one step among threads."""

import itertools
import threading
import time
from typing import Any

from numpy.typing import NDArray

from dumbbell.envs import stepping, threads
from dumbbell.envs.stepping import ENDED, PAUSED, STEPPED, EpisodeBatch
from dumbbell.envs.threads import DECLINED, FAILED, Orders
from dumbbell.native.background import cores
from dumbbell.native.records import address_of, new, point
from dumbbell.sim import compiling

IDLE_S = 0.1  # a helper with no orders ends, so an environment need not be closed
POLL_S = 1e-4
MOST_DEFAULT_THREADS = 8
LEAST_DEFAULT_BATCH = 16  # networks for each thread
FIRST_CREDIT_S, MOST_CREDIT_S = 1e-3, 2e-2  # what threads may lose before they are given a rest
REST_RATIO = 30.0  # a rest over the time lost, so that busy cores cost about 3%
LONGEST_REST_S = 1.0


class LocalBatch:
    """Stepped by the calling thread. `first` is the number of its first network."""

    def __init__(self, clocks: NDArray[Any], first: int, interval: float) -> None:
        self.first = first
        self.table = new(EpisodeBatch, interval=interval)
        self.table.advance.address = compiling.event_loop("any network").addresses["advance"]
        point(self.table.episodes, clocks)
        self.address = address_of(self.table)
        self._step = stepping.compiled().function("step")

    def step(self) -> int:
        try:
            status = self._step(self.address, 0)
            while status == PAUSED:
                status = self._step(self.address, 1)
        except RuntimeError:
            return FAILED
        return status


class HelpedBatch(LocalBatch):
    """Stepped by a thread of its own between `begin_step` and `end_step`, if that gets to it."""

    def __init__(self, clocks: NDArray[Any], first: int, interval: float) -> None:
        super().__init__(clocks, first, interval)
        self._shared = new(Orders, table=self.address)
        self._place = address_of(self._shared)
        functions = map(threads.compiled().function, ("order", "serve", "collect"))
        self._order, self._serve, self._collect = functions
        self._awake = threading.Event()
        self._thread = threading.Thread()

    def begin_step(self) -> None:
        self._order(self._place)
        if not self._awake.is_set():
            self._awake.set()
        if not self._thread.is_alive():
            self._thread = threading.Thread(target=self._help, name="dumbbell networks")
            self._thread.start()

    def end_step(self) -> int:
        while (status := self._collect(self._place)) == PAUSED:
            time.sleep(POLL_S)
        return self.step() if status == DECLINED else status

    def stop(self) -> None:
        """Returns once the thread is out of the simulations, perhaps in the middle of a step."""
        self._shared.withdrawn, self._shared.cancelled = self._shared.ordered, True
        self._awake.set()
        if self._thread.is_alive():
            self._thread.join()
        self._shared.cancelled = False

    def _help(self) -> None:
        while not self._shared.cancelled and self._awake.wait(IDLE_S):
            try:
                self._serve(self._place)
            except RuntimeError:
                self._shared.finished = self._shared.taken
            self._awake.clear()


class ThreadTeam:
    """Steps every network. With `threads` None it uses the cores, but only while that pays."""

    def __init__(self, clocks: NDArray[Any], interval: float, threads: int | None) -> None:
        self.whole = LocalBatch(clocks, 0, interval)
        count = threads or _default_threads(len(clocks))
        edges = [len(clocks) * part // count for part in range(1, count + 1)]
        self._own = LocalBatch(clocks[: edges[0]], 0, interval)
        self._helped = [HelpedBatch(clocks[a:b], a, interval) for a, b in itertools.pairwise(edges)]
        self._may_rest = threads is None
        self._credit, self._resting_until = FIRST_CREDIT_S, 0.0
        self.failed = self.whole  # after a step that gave FAILED, the batch in which it did

    def step(self) -> int:
        """STEPPED, ENDED or FAILED."""
        if not self._helped or (started := time.perf_counter()) < self._resting_until:
            self.failed = self.whole
            return self.whole.step()
        try:
            for batch in self._helped:
                batch.begin_step()
            cpu = time.thread_time()
            statuses = [self._own.step()]
            alone = (time.thread_time() - cpu) * (1 + len(self._helped))
            statuses += [batch.end_step() for batch in self._helped]
        except BaseException:  # Ctrl-C: no thread may be left inside a simulation
            self.stop()
            raise
        if self._may_rest:
            self._account(alone - (time.perf_counter() - started))
        if FAILED in statuses:
            self.failed = [self._own, *self._helped][statuses.index(FAILED)]
            return FAILED
        return ENDED if ENDED in statuses else STEPPED

    def stop(self) -> None:
        for batch in self._helped:
            batch.stop()

    def use_one_thread(self) -> None:
        """From now on, step the networks in their order, in the calling thread."""
        self.stop()
        self._helped = []

    def _account(self, saved: float) -> None:
        """On busy cores a helper loses its turn in mid-step, and all must wait for it."""
        self._credit = min(self._credit + saved, MOST_CREDIT_S)
        if self._credit < 0.0:
            rest = min(REST_RATIO * (FIRST_CREDIT_S - self._credit), LONGEST_REST_S)
            self._credit, self._resting_until = FIRST_CREDIT_S, time.perf_counter() + rest


def _default_threads(networks: int) -> int:
    return max(min(networks // LEAST_DEFAULT_BATCH, cores(), MOST_DEFAULT_THREADS), 1)

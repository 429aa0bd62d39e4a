"""Run a sender inside the kernel, as a BPF program."""

import contextlib
import mmap
import time
from collections.abc import Iterator

import numpy as np

from dumbbell.errors import AlgorithmError, DumbbellError
from dumbbell.interface import Sender
from dumbbell.interface.rng import GAMMA
from dumbbell.interface.sender import complaint, is_sane
from dumbbell.kernel import shim
from dumbbell.kernel.bpf.build import NotCompilable, translated
from dumbbell.kernel.bpf.linking import STATE_AT
from dumbbell.kernel.bpf.memory import MAX_STEPS, Failure, Memory
from dumbbell.kernel.clang import Rejected
from dumbbell.kernel.host import Peer
from dumbbell.kernel.protocol import SLOTS, Counts, Setup
from dumbbell.kernel.server import HEAD_START, Server, Totals
from dumbbell.native.records import address_of, dtype_of, layout, new
from dumbbell.runtime.binding import Binding, title_of


class InKernel(Server):
    """`peers` shows up to `watched` connections at once. Any number more can run unseen."""

    place = "in the kernel"

    def __init__(self, binding: Binding, seed: int = 1, watched: int = 0) -> None:
        super().__init__(binding)
        self.translation = translated(binding)
        self._seed, self._slots = seed, min(watched + 1, SLOTS)
        self._origin = time.monotonic() - HEAD_START
        self._counts = new(Counts)
        self._shim: shim.Shim | None = None
        with self._explaining():
            variant, source = shim.Variant.running(), self.translation.source
            self._code = shim.compile_shim(variant, self.sender.owns_window, source)

    @contextlib.contextmanager
    def registered(self, name: str, replacing: "InKernel | None" = None) -> Iterator[None]:
        """After the block, the connections that chose `name` keep their sender until they close."""
        with self._explaining():
            earlier = replacing._shim if replacing else None
            program = shim.Shim(self._code, name, self._slots, earlier)
        with program:
            setup = layout(Setup).struct.from_buffer(program.share("db_setup", mmap.PAGESIZE))
            setup.origin, setup.seed, setup.seed_step = self._origin, self._seed, GAMMA
            self._failure = program.share("db_failure", mmap.PAGESIZE)
            self._watched = program.share("db_watched", self._slots * self.translation.memory_bytes)
            program.register()
            self._shim = program
            try:
                yield
            finally:
                self.totals()
                self._shim = None

    def totals(self) -> Totals:
        if self._shim:
            sums = self._shim.sum_over_processors("db_counts", len(layout(Counts).fields))
            self._counts = layout(Counts).struct(*sums)
        n = self._counts
        return Totals(n.connections, n.connections - n.closed, n.acks, n.fallbacks)

    def check(self) -> None:
        failure = layout(Failure).struct.from_buffer_copy(self._failure)
        if self.totals().fallbacks and failure.c.mss:  # else it was under a replaced policy
            raise AlgorithmError(f"{title_of(self.sender)} {self._cause(failure)}")
        if self._counts.out_of_memory:
            size = self.translation.memory_bytes
            raise DumbbellError(f"the kernel had no room for a connection's {size:,} bytes")

    def _cause(self, failure: Failure) -> str:
        if failure.fault.hook:
            raised = self.translation.errors[failure.fault.error - 1]
            hook = list(Sender.hooks)[failure.fault.hook - 1]
            return f"raised {raised} in {hook}; debug mode (--debug) shows the line"
        if not is_sane(failure.c):
            return complaint(failure.c)
        return f"was stopped after over {MAX_STEPS:,} passes through its loops for one ACK"

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Rejected as error:
            raise NotCompilable(self.binding, error) from None

    def _known_peers(self) -> Iterator[Peer]:
        size = self.translation.memory_bytes
        memories = np.ndarray(self._slots, dtype_of(Memory), self._watched, strides=(size,))
        for slot in np.flatnonzero(memories["peer"]["last"]["port"]).tolist():
            yield layout(Memory).struct.from_buffer(self._watched, slot * size).peer

    def _state_address(self, peer: Peer) -> int:
        return int(address_of(peer)) - layout(Memory).offset("peer") + STATE_AT

"""Map a function over jobs: in this process, on this machine's cores, or on a Dask cluster."""

import contextlib
import importlib
import queue
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeAlias, TypeVar

from dumbbell.errors import DumbbellError, InputError, whole_number
from dumbbell.experiments.executors import Cluster, Cores
from dumbbell.experiments.pickling import pack, unpack, unpack_once
from dumbbell.interface import Algorithm
from dumbbell.scenario import Scenario

Job = TypeVar("Job")
Value = TypeVar("Value")
Numbered: TypeAlias = tuple[int, Any]

MAX_JOBS = 1024
BATCHES_PER_WORKER = 2  # sent ahead, so that a worker never waits for this process
BATCH_S = 0.1  # quick jobs are sent in batches that take about this many seconds
MAX_BATCH = 256

# Two threads of a Dask worker must not import at once, or one may get a half-loaded module.
_import_lock = threading.RLock()
_loaded: weakref.WeakSet[Algorithm] = weakref.WeakSet()


@dataclass(frozen=True)
class Failure:
    """What `Workers.attempt` gives in place of the value of a job that failed."""

    error: Exception

    def __str__(self) -> str:
        kind = "" if isinstance(self.error, DumbbellError) else f"{type(self.error).__name__}: "
        return f"{kind}{self.error}"


def precompile(scenarios: Iterable[Scenario]) -> None:
    """Compile into the disk cache now, so that the workers do not all compile the same code.

    That is every algorithm and, on a first run, the simulator that the first scenario needs.
    """
    from dumbbell.sim import compiling
    from dumbbell.sim.simulation import Simulation

    listed, is_first_run = list(scenarios), compiling.start_support()
    load_algorithms(listed)
    if is_first_run and listed:
        with contextlib.suppress(DumbbellError):  # its run fails in the same way, and reports it
            Simulation(listed[0], series=False)


def load_algorithms(scenarios: Iterable[Scenario]) -> None:
    """Import the simulator and load these scenarios' algorithms, one thread at a time."""
    used: dict[Algorithm, Any] = {}
    for scenario in scenarios:
        used |= {flow.sender: flow.sender_options for flow in scenario.flow}
        used |= dict(flow.application for flow in scenario.flow)
        used |= {link.queue: link.queue_options for link in scenario.link}
    with _import_lock:
        importlib.import_module("dumbbell.sim.simulation")
        from dumbbell.runtime.binding import Binding

        for algorithm, options in used.items():
            if algorithm not in _loaded:
                Binding(algorithm, options)
                _loaded.add(algorithm)


class Workers:
    """Processes that run jobs. They start at the first call and last until the `with` block ends.

    `jobs` is how many processes to use: all cores by default, and 1 means this process.
    `scheduler` is the address of a Dask scheduler to use instead.
    """

    def __init__(self, jobs: int | None = None, scheduler: str | None = None) -> None:
        jobs = None if jobs is None else whole_number("jobs", jobs, 1, MAX_JOBS)
        if jobs is not None and scheduler is not None:
            raise InputError("give one of jobs and scheduler; a cluster has its own workers")
        self._pool = (
            Cores(_work, jobs) if scheduler is None else Cluster(_work_on_cluster, scheduler)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.close()

    def map(self, function: Callable[[Job], Value], jobs: Iterable[Job]) -> list[Value]:
        """Every job's value, in the jobs' order. A job's exception is raised here."""
        values = {}
        for index, value in self.attempt(function, jobs):
            if isinstance(value, Failure):
                raise value.error
            values[index] = value
        return [values[index] for index in range(len(values))]

    def attempt(
        self, function: Callable[[Job], Value], jobs: Iterable[Job]
    ) -> Iterator[tuple[int, Value | Failure]]:
        """Each job's index and value, as it finishes. A failed job does not stop the others.

        Put what all jobs share in `function`, with `functools.partial`: a worker loads it once.
        """
        if self._pool.is_here:
            for index, job in enumerate(jobs):
                yield index, _value_or_failure(function, job)
            return
        shared = self._pool.share(_pack_work(function, {}))
        waiting = deque(enumerate(jobs))
        while suspects := (yield from self._until_crash(shared, waiting)):
            for suspect in suspects:  # rerun each alone, to find which one killed the worker
                if (yield from self._until_crash(shared, deque([suspect]))):
                    cause = "the worker died, as from a crash or from running out of memory"
                    yield suspect[0], Failure(DumbbellError(cause))

    def _until_crash(
        self, shared: Any, waiting: deque[Numbered]
    ) -> Generator[Numbered, None, list[Numbered]]:
        """Yields values until the jobs end or a worker dies; returns the jobs lost with it."""
        pool = self._pool
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        running: dict[Any, list[Numbered]] = {}
        lost: list[Numbered] = []
        packed: dict[Algorithm, bytes] = {}
        jobs_per_batch = 1
        while running or (waiting and not lost):
            try:
                slots = BATCHES_PER_WORKER * pool.size
                if waiting and not lost and len(running) < slots:
                    # Batches shrink towards the end, so that the workers finish together.
                    size = max(min(jobs_per_batch, len(waiting) // slots), 1)
                    batch = [waiting.popleft() for _ in range(size)]
                    future = pool.submit(shared, _pack_work([job for _, job in batch], packed))
                    running[future] = batch
                    future.add_done_callback(finished.put)
                    continue
                future = finished.get()
                batch = running.pop(future)
                values, spent = future.result()
            except pool.crash:
                lost += batch
                continue
            except pool.breakdown as error:
                raise DumbbellError(f"the cluster failed: {error!r}") from None
            jobs_per_batch = min(int(BATCH_S * len(values) / (spent + 1e-9)), MAX_BATCH)
            waiting.extendleft(reversed(batch[len(values) :]))
            for (index, _), value in zip(batch, values, strict=False):
                yield index, _unpack_value(value)
        if lost:
            pool.recover()
        return lost


def _value_or_failure(function: Callable[[Job], Value], job: Job) -> Value | Failure:
    try:
        return function(job)
    except Exception as error:
        return Failure(error)


def _work(function: bytes, batch: bytes) -> tuple[list[bytes], float]:
    """Run a batch, or its first jobs if they prove slow. Returns their values and the time."""
    try:
        with _import_lock:
            call, jobs = unpack_once(function), unpack(batch)
    except Exception as error:  # as when a cluster's machine lacks a package
        return [pack(Failure(DumbbellError(f"a worker could not load its job: {error!r}")))], 1.0
    started, values = time.monotonic(), []
    for job in jobs:
        value = _value_or_failure(call, job)
        try:
            values.append(pack(value))
        except Exception as error:
            values.append(pack(_unsendable(value if isinstance(value, Failure) else error)))
        if time.monotonic() - started > 2 * BATCH_S:
            break
    return values, time.monotonic() - started


def _work_on_cluster(function: bytes, batch: bytes) -> tuple[list[bytes], float]:
    load_algorithms([])
    return _work(function, batch)


def _pack_work(value: Any, packed: dict[Algorithm, bytes]) -> bytes:
    try:
        return pack(value, packed)
    except Exception as error:
        raise InputError(
            f"the work cannot be sent to other processes ({error}); "
            "keep it in this one with --jobs 1, or jobs=1 in Python"
        ) from None


def _unpack_value(packed: bytes) -> Any:
    try:
        return unpack(packed)
    except Exception as error:
        return _unsendable(error)


def _unsendable(cause: object) -> Failure:
    return Failure(DumbbellError(f"a job's result could not be sent back: {cause}"))

"""Where `Workers` sends its batches of jobs: this machine's cores, or a Dask cluster."""

import contextlib
import importlib
import logging
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any, TypeAlias

from dumbbell.errors import DumbbellError, InputError

log = logging.getLogger(__name__)
Work: TypeAlias = Callable[[bytes, bytes], Any]  # takes a pickled function and batch

PARENT_CHECK_S = 0.2
CONNECT_TIMEOUT_S = 5
RECOUNT_S = 2.0


def _start_worker(parent_id: int) -> None:
    """A worker leaves Ctrl-C to its parent, and ends when the parent does, even by a kill."""
    import psutil

    def watch() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_id)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(PARENT_CHECK_S)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextlib.contextmanager
def _safe_path() -> Iterator[None]:
    """Keep new Python processes from taking a user's queue.py in this folder for Python's own.

    The pool starts its resource trackers with this process's environment.
    """
    usual = os.environ.get("PYTHONSAFEPATH")
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        yield
    finally:
        if usual is None:
            del os.environ["PYTHONSAFEPATH"]
        else:
            os.environ["PYTHONSAFEPATH"] = usual


class Cores:
    """Joblib's process pool, which needs no `__main__` guard in users' scripts."""

    def __init__(self, work: Work, jobs: int | None) -> None:
        from joblib.externals import loky

        self._work = work
        self.size: int = jobs or loky.cpu_count()
        self.is_here = self.size == 1
        self.crash: type[Exception] = loky.BrokenProcessPool
        self.breakdown: tuple[type[Exception], ...] = ()
        self._executor: Any = None

    def share(self, packed: bytes) -> Any:
        return packed

    def submit(self, function: Any, batch: bytes) -> Any:
        from multiprocessing import resource_tracker

        from joblib.externals import loky

        with contextlib.ExitStack() as stack:
            if not self._executor:
                stack.enter_context(_safe_path())
                env = {"PYTHONSAFEPATH": "1", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
                self._executor = loky.ProcessPoolExecutor(
                    self.size, initializer=_start_worker, initargs=(os.getpid(),), env=env
                )
                # On Unix the workers inherit a mask that blocks Ctrl-C even while they start.
                if hasattr(signal, "pthread_sigmask"):
                    resource_tracker.ensure_running()  # first, as starting it clears the mask
                    usual = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
                    stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, usual)
            return self._executor.submit(self._work, function, batch)

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)
        self._executor = None

    recover = close


class Cluster:
    """The workers of a Dask scheduler."""

    is_here = False
    breakdown = (CancelledError, ImportError, OSError, RuntimeError)

    def __init__(self, work: Work, address: str) -> None:
        try:
            distributed = importlib.import_module("distributed")
        except ImportError:
            raise InputError("a scheduler needs Dask: pip install 'dumbbell[cluster]'") from None
        self._work = work
        self.crash: type[Exception] = distributed.KilledWorker
        try:  # checked first, because a client with a malformed address is slow to give up
            distributed.comm.get_address_host_port(address)
        except (TypeError, ValueError, NotImplementedError) as error:
            cause = f"{address!r} is not a scheduler's address ({error})"
            raise InputError(f"{cause}; write it like tcp://127.0.0.1:8786") from None
        try:
            self._client = distributed.Client(
                address, timeout=CONNECT_TIMEOUT_S, set_as_default=False
            )
        except OSError:
            raise DumbbellError(f"no Dask scheduler answers at {address}") from None
        self._threads, self._counted_at = 0, -math.inf
        if not self._client.nthreads():
            log.warning("The scheduler at %s has no workers yet; waiting for one.", address)

    @property
    def size(self) -> int:
        """Counted again now and then, since a batch system's workers arrive one by one."""
        if time.monotonic() - self._counted_at > RECOUNT_S:
            self._threads = sum(self._client.nthreads().values())
            self._counted_at = time.monotonic()
        return max(self._threads, 1)

    def share(self, packed: bytes) -> Any:
        return self._client.submit(bytes, packed, pure=False)

    def submit(self, function: Any, batch: bytes) -> Any:
        return self._client.submit(self._work, function, batch, pure=False)

    def recover(self) -> None:
        """Dask restarts its own workers."""

    def close(self) -> None:
        self._client.close()

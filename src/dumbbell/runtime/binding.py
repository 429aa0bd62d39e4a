"""An algorithm with its options, compiled and ready for any host to call."""

import functools
from typing import Any

from dumbbell.errors import AlgorithmError
from dumbbell.interface import application, queue, sender
from dumbbell.interface.algorithm import Algorithm
from dumbbell.interface.options import Settings
from dumbbell.native import loader, sources
from dumbbell.native.entry import Entry
from dumbbell.native.primitives import Hook, libc, rarely
from dumbbell.native.records import (
    Layout,
    Record,
    address_of,
    at,
    functions_in,
    layout,
    new,
    options_layout,
    pack,
    with_shared,
)
from dumbbell.runtime import diagnosis, guard
from dumbbell.runtime.interpreter import Interpreted, Interpreter


class HookTable(Record):
    """An algorithm as a compiled host holds it: `invoke(hooks.on_ack, hooks.options, ...)`."""

    options: int
    on_ack: Hook
    on_arrival: Hook
    on_departure: Hook
    select: Hook
    evict: Hook
    on_idle: Hook
    start: Hook
    on_congestion: Hook
    on_timeout: Hook
    on_recovered: Hook
    on_restart: Hook
    on_timer: Hook
    first_state: int  # the address of the state that each instance starts from
    state_size: int
    culprit: int  # the address of the host's record that has an impossible answer in it


def reset_state(hooks: HookTable, state: int) -> None:
    libc("memmove", state, hooks.first_state, hooks.state_size)


@rarely
def blame(hooks: HookTable, view: Record) -> None:
    """Stop the host. `Binding.failure` then names the algorithm and its impossible answer."""
    hooks.culprit = address_of(view)
    raise ValueError("an algorithm gave an impossible answer")


class Binding:
    """Owns the memory that `hooks` points to."""

    def __init__(self, algorithm: Algorithm, options: Settings) -> None:
        self.algorithm = algorithm
        self.options = options
        options = _with_shared(algorithm, options)
        self.options_layout = options_layout(options)
        self._packed = pack(options, self.options_layout)
        self._first_state = _first_state(algorithm, options)
        state = layout(algorithm.state, options)
        self.hooks = new(
            HookTable, first_state=address_of(self._first_state), state_size=state.size
        )
        self.hooks.options = address_of(self._packed)
        addresses = _compile(algorithm, self.options_layout, state)
        self.runs_python = any(isinstance(h, Interpreted) for h in hooks_of(algorithm).values())
        if self.runs_python:
            self._interpreter = Interpreter(algorithm, options, self._packed)
            self.hooks.options = self._interpreter.options
            addresses = addresses | self._interpreter.addresses
        for name, address in addresses.items():
            getattr(self.hooks, name).address = address

    def may_read(self, fields: tuple[str, ...]) -> bool:
        """False only if it is certain that no hook reads any of these fields of a record."""
        plan = self.options_layout
        if self.runs_python or _is_users(self.algorithm, plan):
            return True
        return _mentions((*hooks_of(self.algorithm).values(), *functions_in(plan)), fields)

    def failure(self) -> str | None:
        """What this algorithm did to stop its host, if it did."""
        title = title_of(self.algorithm)
        for name, hook in hooks_of(self.algorithm).items():
            if error := getattr(self.hooks, name).error:
                if isinstance(hook, Interpreted):
                    return f"{title} failed in {name}:\n{self._interpreter.failure().rstrip()}"
                raised = loader.exception_at(error)
                return f"{title} raised {raised!r} in {name}; debug mode (--debug) shows the line"
        if not self.hooks.culprit:
            return None
        if isinstance(self.algorithm, sender.Sender):
            return f"{title} {sender.complaint(at(sender.Connection, self.hooks.culprit))}"
        if isinstance(self.algorithm, application.Application):
            return f"{title} {application.complaint(at(application.Session, self.hooks.culprit))}"
        return f"{title} {queue.complaint(at(queue.Backlog, self.hooks.culprit))}"


def title_of(algorithm: Algorithm) -> str:
    return f"the {algorithm.kind} {algorithm.name!r}"


def hooks_of(algorithm: Algorithm) -> dict[str, Any]:
    """The hooks that an algorithm has. One that its author gave to `numba.njit` is unwrapped."""
    given = {name: getattr(algorithm, name) for name in algorithm.hooks}
    return {name: getattr(hook, "py_func", hook) for name, hook in given.items() if hook}


def entries(algorithm: Algorithm, options: Layout, state: Layout) -> dict[str, Entry]:
    """The hooks to compile, with their signatures."""
    plan: Any = guard.restricted if _is_users(algorithm, options) else lambda same: same
    hooks = hooks_of(algorithm)
    return {
        name: Entry(hooks[name], (plan(options), state, *map(plan, map(layout, records))), result)
        for name, (records, result) in algorithm.hooks.items()
        if name in hooks and not isinstance(hooks[name], Interpreted)
    }


def _is_users(algorithm: Algorithm, options: Layout) -> bool:
    """Whether any part is a user's, and so gets bounds checks and may not write a host's fields."""
    parts = [algorithm.options, algorithm.state, *hooks_of(algorithm).values()]
    parts += functions_in(options)
    return not all(map(_is_ours, parts))


def _is_ours(part: Any) -> bool:
    return (part.__module__ or "").startswith("dumbbell.")


_mentions = functools.lru_cache(maxsize=256)(sources.mentions)


def _with_shared(algorithm: Algorithm, options: Settings) -> Settings:
    try:
        computed = with_shared(options)
        options_layout(computed)
    except Exception as error:
        where = diagnosis.raised_at(error)
        raise AlgorithmError(f"{title_of(algorithm)} failed in a shared value: {where}") from error
    return computed


def _first_state(algorithm: Algorithm, options: Settings) -> Any:
    try:
        state = new(algorithm.state, options)
    except (TypeError, ValueError, OverflowError) as error:
        raise AlgorithmError(f"{title_of(algorithm)}: {error}") from None
    if algorithm.prepare:
        try:
            algorithm.prepare(options, state)
        except Exception as error:
            if _is_ours(algorithm.prepare):
                raise
            where = diagnosis.raised_at(error)
            raise AlgorithmError(f"{title_of(algorithm)} failed in prepare: {where}") from error
    return state


def _compile(algorithm: Algorithm, options: Layout, state: Layout) -> dict[str, int]:
    hooks = entries(algorithm, options, state)
    if _is_users(algorithm, options):
        return {name: _compile_theirs(algorithm, name, entry) for name, entry in hooks.items()}
    key: Any = tuple(hooks.items())  # not the algorithm, of which each unpickling makes another
    return _compile_ours(algorithm.name, key) if hooks else {}


@functools.lru_cache(maxsize=256)
def _compile_ours(title: str, hooks: tuple[tuple[str, Entry], ...]) -> dict[str, int]:
    return loader.load(title, dict(hooks)).addresses


def _compile_theirs(algorithm: Algorithm, name: str, entry: Entry) -> int:
    """Looked up afresh each time: in a notebook, a constant or helper may just have changed."""
    hook: Any = entry.function
    if entry.result:
        entry = entry._replace(function=guard.answering(hook, len(entry.arguments) == 4))
    try:
        library = loader.load(f"{algorithm.name}'s {name}", {name: entry}, checked=True)
    except Exception as error:  # Numba also lets Python's own exceptions out
        cause = diagnosis.explain(error, hook, list(entry.arguments))
        raise AlgorithmError(f"cannot compile {title_of(algorithm)}: {cause}") from None
    return library.addresses[name]

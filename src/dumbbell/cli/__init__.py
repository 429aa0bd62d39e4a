"""The `dumbbell` command. Each subcommand is a module, imported only when it is used."""

import contextlib
import gc
import logging
import os
import sys
from typing import TYPE_CHECKING

from dumbbell.cli import interrupts
from dumbbell.errors import DumbbellError, InputError
from dumbbell.version import __version__

if TYPE_CHECKING:
    from cyclopts import App

JOBS = {
    "Simulate": {
        "run": "Simulate one scenario.",
        "lab": "Open a page that redraws a simulation as you drag its settings.",
        "list": "Show the senders, queues, applications and built-in scenarios.",
    },
    "Start from your measurements": {
        "trace": "Describe, plot or convert a link trace.",
        "fit": "Rebuild a real path as a scenario, from captures or measurements.",
    },
    "Evaluate": {
        "compare": "Run the same network under several senders or queues.",
        "sweep": "Run a grid of settings in parallel; an interrupted sweep resumes.",
        "arena": "Rank senders or queues on the standard suite of networks.",
        "worst": "Find the networks on which a sender or queue falls furthest behind.",
    },
    "Train": {
        "train": "Train a policy, or tune any algorithm's options, on your networks.",
    },
    "Carry real traffic": {
        "emulate": "Run real programs over an emulated link.",
        "serve": "Run a sender as a congestion control of the kernel's TCP.",
        "export": "Compile a sender to load into the kernel of a machine with no Python.",
        "shape": "Put a rate and a queue on a real interface.",
    },
    "Check the tool and the papers": {
        "validate": "Compare the simulator with ns-3 and Linux.",
        "reproduce": "Rerun every experiment of a paper, and judge its claims.",
    },
}
COMMANDS = [name for commands in JOBS.values() for name in commands]


def build() -> "App":
    from cyclopts import App, Group, Parameter

    app = App(
        name="dumbbell",
        help="Learned congestion control at both ends of a link.",
        version=__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    app["--help"].group = app["--version"].group = Group("Options", sort_key=len(JOBS))
    for place, (job, commands) in enumerate(JOBS.items()):
        group = Group(job, sort_key=place)
        for order, (name, summary) in enumerate(commands.items()):
            target = f"dumbbell.cli.{name}:command"
            app.command(target, name=name, help=summary, group=group, sort_key=order)
    return app


def execute(arguments: list[str]) -> int:
    """Run a command line, and return its exit status."""
    try:
        return _dispatch(arguments)
    except KeyboardInterrupt:
        return _fail(interrupts.MESSAGE, interrupts.STATUS)


def _dispatch(arguments: list[str]) -> int:
    # Imported here, so that an early Ctrl-C is caught like any other.
    from cyclopts import CycloptsError

    from dumbbell.cli import terminal

    if arguments[:1] == ["help"]:
        arguments = [*arguments[1:2], "--help"]
    end = arguments.index("--") if "--" in arguments else len(arguments)
    own, rest = arguments[:end], arguments[end:]
    if rest and own[:1] == ["emulate"]:
        rest.insert(0, "--")  # the parser consumes one "--", and emulate needs to see one too
    try:
        with (
            terminal.watched_output(),
            terminal.only_json() if "--json" in own else contextlib.nullcontext(),
        ):
            return build()(own + rest, exit_on_error=False, print_error=False) or 0
    except (CycloptsError, InputError) as error:
        return _fail(error, 2)
    except BrokenPipeError:  # as under `| head`
        return 1
    except DumbbellError as error:
        return _fail(error, 1)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error, 1)
    except MemoryError as error:
        return _fail(str(error) or "out of memory", 1)


def _fail(cause: object, status: int) -> int:
    print(f"dumbbell: {cause}", file=sys.stderr)
    return status


def main() -> None:
    # Nothing here multiplies large matrices, and starting BLAS's threads takes time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("dumbbell").setLevel(logging.INFO)
    try:
        interrupts.watch()
        status = execute(sys.argv[1:])
    except KeyboardInterrupt:  # before the command began, or a second one while it ended
        status = interrupts.STATUS
    gc.freeze()  # collecting Numba's objects would hold up the exit
    sys.exit(status)

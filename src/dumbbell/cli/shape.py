"""`dumbbell shape`."""

import contextlib
import logging
import signal
from typing import Annotated, Any

from cyclopts import Parameter

from dumbbell.cli import terminal
from dumbbell.cli.flags import Json, Text
from dumbbell.cli.output import Output
from dumbbell.errors import InputError
from dumbbell.files import user_path
from dumbbell.gateway import run
from dumbbell.gateway.readings import Reading
from dumbbell.gateway.recording import recording
from dumbbell.kernel import rights
from dumbbell.runtime import catalog
from dumbbell.units import format_rate

log = logging.getLogger(__name__)
COLUMNS = {
    "time_s": "Time (s)",
    "rate_mbps": "Mbps",
    "delay_mean_ms": "Delay (ms)",
    "delay_p99_ms": "p99 (ms)",
    "packets": "Packets",
    "drops": "Drops",
    "marks": "Marks",
}
WIDTH = 10


def command(
    interface: str,
    /,
    *,
    rate: Annotated[str, Parameter(allow_leading_hyphen=True)],
    queue: str = run.DEFAULT_QUEUE,
    buffer: Text = None,
    overhead: Text = None,
    plugin: list[str] | None = None,
    debug: bool = False,
    seed: int = 1,
    duration: Text = None,
    interval: str = "1s",
    out: str | None = None,
    overwrite: bool = False,
    json: Json = False,
    json_lines: bool = False,
) -> None:
    """Put a rate and a queue on what leaves a real interface, until Ctrl-C.

    If it dies or stalls, traffic flows unshaped. Nothing that it changes outlives it.

    Parameters
    ----------
    interface
        Such as eth0 or ppp0.
    rate
        A little below the line's own, such as 18Mbps.
    queue
        NAME, NAME:option=value, or FILE.py:NAME for your own.
    buffer
        Such as 200p, 300kB or 50ms. By default 100ms, and at least 32 full packets.
    overhead
        What the line adds to each IP packet, such as 38B for Ethernet. It counts against the rate.
    plugin
        Load a Python file or an installed plug-in, so that --queue can name its queues.
    debug
        Run the queue as plain Python, for print and pdb. Traffic flows unshaped during a pause.
    seed
        For the queue's random numbers.
    duration
        Stop after this long, such as 10min.
    interval
        The time that each line of figures covers.
    out
        A folder for the readings and the totals.
    overwrite
        Replace earlier output in that folder. Other files there are left alone.
    json_lines
        Print each interval's figures as a line of JSON.
    """
    if json and json_lines:
        raise InputError("give one of --json and --json-lines")
    schedule = run.parse_schedule(interval, duration)
    with terminal.only_json() if json_lines else contextlib.nullcontext():
        for name in plugin or ():
            catalog.load_plugin(name, debug=debug)
        chosen = catalog.resolve_changes({"queue": queue}, debug=debug)["queue"]
        shaper = run.prepare(
            interface, rate=rate, queue=chosen, buffer=buffer, overhead=overhead, seed=seed
        )
        with rights.saving([user_path(out)] if out else []):
            folder = Output(out=out, overwrite=overwrite).claim("shape")
        link = shaper.link.spec
        title = {"interface": interface, "queue": link.queue.name}

        def totals() -> dict[str, Any]:
            return title | shaper.total().to_dict()

        with contextlib.ExitStack() as stack:
            usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, usual)
            keep = stack.enter_context(recording(folder, totals)) if folder else None
            stack.enter_context(shaper.running())
            stack.enter_context(contextlib.suppress(KeyboardInterrupt))  # the usual way to stop
            if not (folder or debug):  # these open files later, which may need root
                rights.give_up()
            shown = format_rate(link.expected_rate)
            log.info("Shaping %s to %s with %s.", interface, shown, link.queue.name)
            if not shaper.interface.is_up:
                log.warning("%s is down. It will be shaped once it is up.", interface)
            if not json_lines:
                _print_row(*COLUMNS.values())
            for reading in shaper.readings(*schedule):
                if keep:
                    keep(reading)
                _show(reading, json_lines)
    if json:
        terminal.print_json(totals())
    elif not json_lines:
        _print_row("Total", *(totals()[field] for field in list(COLUMNS)[1:]))


def _print_row(*cells: Any) -> None:
    print(*(terminal.cell(cell).rjust(WIDTH) for cell in cells), flush=True)


def _show(reading: Reading, as_json: bool) -> None:
    if as_json:
        terminal.print_json(reading.to_dict())
    else:
        _print_row(*(getattr(reading, field) for field in COLUMNS))
    if reading.lapses:
        log.warning("The shaper stalled, and meanwhile traffic flowed unshaped.")
    if reading.own_drops:
        log.warning("The shaper fell behind, and lost %s packets.", f"{reading.own_drops:,}")

"""How time and memory grow with the input, through the command line and through Python.

`python -m benchmarks.growth WORD ...` measures only the jobs whose names hold one of the words.
"""

import asyncio
import contextlib
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, NamedTuple

import aiohttp

from benchmarks import growth_inputs as inputs
from benchmarks.common import DUMBBELL, Table, print_table
from dumbbell.gateway import detour
from tests.gateway_network import Home

OUT = "out"
# A process's peak memory starts from its parent's, so each job is the child of this small one.
METER = """
import os, signal, sys
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, setsigdef=[signal.SIGINT])
signal.signal(signal.SIGINT, lambda *_: os.kill(child, signal.SIGINT))
_, status, usage = os.wait4(child, 0)
print(f"\\n{status} {usage.ru_utime + usage.ru_stime} {usage.ru_maxrss / 1024}")
"""


class Cost(NamedTuple):
    cpu_s: float
    peak_mb: float


def cost(line: Sequence[str], use: Callable[[IO[str]], None] | None = None) -> Cost:
    """Of a command and its children. A server is stopped once `use` has read its output."""
    metered = [sys.executable, "-S", "-c", METER, *line]
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(metered, stdout=subprocess.PIPE, stderr=errors, text=True) as process,
    ):
        assert process.stdout
        if use:
            try:
                use(process.stdout)
            finally:
                process.send_signal(signal.SIGINT)
        status, cpu_s, peak_mb = process.stdout.read().split()[-3:]
        if int(status):
            errors.seek(0)
            raise RuntimeError(f"{line} failed: {errors.read()}")
    return Cost(float(cpu_s), float(peak_mb))


def _once(line: list[str], _size: int) -> Cost:
    return cost(line)


def _redrawing(line: list[str], _size: int) -> Cost:
    """The lab, from its start until it has answered three moves of a slider."""

    async def move(address: str) -> None:
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(address + "socket", origin=address[:-1], max_msg_size=0) as page,
        ):
            view = (await page.receive_json())["menu"]["first_view"]
            for number in range(3):
                await page.send_json({"id": number, "view": view | {"rtt": f"{33 + number}ms"}})
                for column in (await page.receive_json())["columns"]:
                    assert "error" not in column, column

    return cost(line, lambda output: asyncio.run(move(output.readline().strip())))


def _carrying(line: list[str], flows: int) -> Cost:
    """The shaper, in a network namespace, under this many TCP flows for three seconds."""
    with Home() as home:

        def load(output: IO[str]) -> None:
            output.readline()
            ends = [home.connection() for _ in range(flows)]
            assert inputs.send_for(3.0, ends) > 20e6, "the link should have been nearly full"

        return cost([*home.gateway.prefix, *line], load)


class Job(NamedTuple):
    """In `command` and `call`, {n} is the size and {file} is what `write` made for that size."""

    name: str
    sizes: tuple[int, int, int]  # small, middling, and ten times that
    command: str
    call: str
    write: Callable[[int], str] | None = None
    measure: Callable[[list[str], int], Cost] = _once
    compiles_each_size: bool = False


def _reported_run(name: str, sizes: tuple[int, int, int], write: Callable[[int], str]) -> Job:
    return Job(name, sizes, f"run {{file}} --out {OUT}", f"run('{{file}}').save('{OUT}')", write)


def _fit(name: str, sizes: tuple[int, int, int], write: Callable[[int], str]) -> Job:
    return Job(name, sizes, f"fit {{file}} --out {OUT}", f"fit('{{file}}', out='{OUT}')", write)


JOBS = [
    _reported_run("`run`, five applications: users of each", (1, 20, 200), inputs.users),
    _reported_run("`run`, five applications: seconds", (10, 600, 6000), inputs.long_session),
    _reported_run("`run`, every impairment: seconds", (5, 200, 2000), inputs.impaired),
    _reported_run("`run`, loss and delay over time: steps", (10, 10_000, 100_000), inputs.steps),
    _reported_run("`run`: `[[flow]]` tables", (10, 1000, 10_000), inputs.tables),
    _reported_run("`run`: links in a row", (1, 6, 60), inputs.links),
    _reported_run("`run`, `qtcp_plus` and `fq_deep_blue`: flows", (2, 100, 1000), inputs.learners),
    Job(
        "`run`, 10 flows of an imported network: weights",
        (500, 20_000, 200_000),
        f"run --sender agent:policy={{file}} --flows 10 --duration 60s --out {OUT}",
        f"run(sender='agent:policy={{file}}', flows=10, duration='60s').save('{OUT}')",
        inputs.imported,
        compiles_each_size=True,
    ),
    Job(
        "`compare`, 2 senders: `[[flow]]` tables of applications",
        (5, 50, 500),
        f"compare {{file}} --sender cubic,bbr3 --seeds 2 --jobs 1 --out {OUT}",
        f"compare('{{file}}', sender='cubic,bbr3', seeds=2, jobs=1, out='{OUT}')",
        inputs.app_tables,
    ),
    Job(
        "`worst`: million packets",
        (1, 10, 100),
        f"worst --sender vegas --seed 47 --budget {{n}}e6 --jobs 1 --out {OUT}",
        f"worst(sender='vegas', seed=47, budget={{n}}e6, jobs=1, out='{OUT}')",
    ),
    Job(
        "`arena --evaluate`, its experiments at 3 s: seeds",
        (1, 3, 30),
        "arena --evaluate --sender vegas,cubic --family buffer,loss,convergence,harm,planes "
        f"--duration 3s --seeds {{n}} --jobs 1 --out {OUT}",
        "evaluate('vegas,cubic', family='buffer,loss,convergence,harm,planes', "
        f"duration='3s', seeds={{n}}, jobs=1, out='{OUT}')",
    ),
    Job(
        "`train --tune`: generations",
        (1, 4, 40),
        "train --sender copa --tune delta=0.05:2 --duration 3s --held-out 2 --generations {n} "
        f"--jobs 1 --out {OUT}",
        "train(None, sender='copa', tune=['delta=0.05:2'], duration='3s', held_out=2, "
        f"generations={{n}}, jobs=1, out='{OUT}')",
    ),
    _fit("`fit`, a capture: seconds at 37 Mbps", (3, 30, 300), inputs.capture),
    _fit("`fit`, iperf3's JSON: seconds", (10, 600, 6000), inputs.iperf3),
    Job(
        "`lab`, 3 redraws of 2 senders: flows",
        (2, 100, 1000),
        "lab --flows {n} --rate 73Mbps --port 0 --no-browser",
        "lab(flows={n}, rate='73Mbps', port=0, browser=False)",
        measure=_redrawing,
    ),
    Job(
        "`shape`, 3 s at 73 Mbps: TCP flows",
        (1, 30, 300),
        "shape wan --rate 73Mbps --queue cake --interval 100ms --json-lines",
        "shape('wan', rate='73Mbps', queue='cake', interval='100ms', "
        "on_reading=lambda reading: print(reading, flush=True))",
        measure=_carrying,
    ),
]


def _row(job: Job) -> list[Any]:
    files = {n: job.write(n) if job.write else "" for n in job.sizes}

    def measured(n: int, in_python: bool) -> Cost:
        shutil.rmtree(OUT, ignore_errors=True)
        text = (job.call if in_python else job.command).format(n=n, file=files[n])
        program = [sys.executable, "-c", f"import dumbbell; dumbbell.{text}"]
        return job.measure(program if in_python else [*DUMBBELL, *text.split()], n)

    small, middling, large = job.sizes
    for n in job.sizes if job.compiles_each_size else [small, middling]:
        measured(n, False)  # to fill the compile cache
    typed = [measured(n, False) for n in job.sizes]
    called = [measured(n, True) for n in (small, large)]
    return [
        f"{job.name} {' / '.join(f'{n:,}' for n in job.sizes)}",
        *(" / ".join(f"{each.cpu_s:.1f}" for each in costs) for costs in (typed, called)),
        *(" / ".join(f"{each.peak_mb:.0f}" for each in costs) for costs in (typed, called)),
    ]


def growth(*words: str) -> Table:
    """CPU seconds and peak memory of whole processes, with a warm compile cache.

    The command runs at a small size, a middling one and ten times that, and Python at the first
    and the last. All but `lab` and `shape` save a report. `shape` needs root.
    """

    def rows() -> Iterator[list[Any]]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for job in JOBS:
                can_run = job.measure is not _carrying or not detour.obstacle()
                if can_run and any(word in job.name for word in words or [""]):
                    yield _row(job)

    return ["Job: its sizes", "Command, s", "Python, s", "Command, MB", "Python, MB"], rows()


if __name__ == "__main__":
    print_table(growth(*sys.argv[1:]))

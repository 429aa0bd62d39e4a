"""`python -m benchmarks [PART ...] [--against COMMIT]` prints tables. It installs nothing."""

import argparse
import importlib
import os
import platform
from collections.abc import Callable

import llvmlite.binding as llvm

from benchmarks import commits, engine, features, fit, growth, kernel, lab, learners, peers, worst
from benchmarks.common import Table, print_table
from dumbbell.errors import DumbbellError


def _measured(name: str) -> Table:
    return ["figure", "value", "unit"], importlib.import_module(f"benchmarks.{name}").measure()


PARTS: dict[str, Callable[..., Table]] = {
    "headline": learners.headline,
    "ablation": learners.ablation,
    "packets": peers.packets,
    "process": peers.process,
    "commit": commits.speed,
    "first": commits.first_run,
    "setup": engine.setup,
    "algorithms": engine.algorithms,
    "shapes": engine.shapes,
    "commands": features.commands,
    "growth": growth.growth,
    "cores": features.cores,
    "worst": worst.gaps,
    "planted": worst.planted,
    "fit": fit.speed,
    "fitted": fit.accuracy,
    "environments": lambda: _measured("environments"),
    "imported": lambda: _measured("imported"),
    "kernel": kernel.cost,
    "emulator": lambda: _measured("emulator"),
    "lab": lab.redraws,
    "gateway": lambda: _measured("gateway"),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--against", default=commits.RELEASED, help="for commit and first")
    arguments = parser.parse_args()
    names = arguments.parts
    if not set(names) <= set(PARTS):
        parser.error(f"choose from {', '.join(PARTS)}")
    print(f"{os.cpu_count()} {llvm.get_host_cpu_name()} cores, Python {platform.python_version()}")
    for name in names or PARTS:
        print(f"\n## {name}\n\n{PARTS[name].__doc__ or ''}\n")
        try:
            print_table(PARTS[name](*[arguments.against] if name in ("commit", "first") else []))
        except DumbbellError as error:  # such as the emulator without its rights
            print(f"Left out: {error}")


main()

"""How many cores there are, and a way to run one of this package's functions on another."""

import atexit
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path


def cores() -> int:
    from joblib import cpu_count  # slow to import, but it knows a container's share of the cores

    return int(cpu_count())


def start(function: Callable[[], object]) -> subprocess.Popen[bytes]:
    """The new process is ended when this one exits, if it is still running."""
    name, package_folder = function.__name__, str(Path(__file__).parents[2])
    script = f"import os; from {function.__module__} import {name}; {name}(); os._exit(0)"
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), package_folder]))
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", script],  # with -P, nothing is imported from this folder
        env=os.environ | {"PYTHONPATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    atexit.register(process.wait)
    atexit.register(process.kill)  # this one runs first
    return process

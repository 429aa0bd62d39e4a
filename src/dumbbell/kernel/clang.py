"""Compile a BPF program's C with clang. Objects are kept in the compile cache."""

import platform
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from dumbbell.errors import DumbbellError
from dumbbell.native import loader

INSTALL = "on Debian or Ubuntu, run `apt install clang libbpf-dev`"
FLAGS = ("-target", "bpfel", "-mcpu=v3", "-O2", "-g", "-fno-strict-aliasing")


class Rejected(DumbbellError):
    """clang or the kernel's verifier has refused a program."""


def compile_bpf(source: Path, macros: Mapping[str, object], headers: Mapping[str, str]) -> bytes:
    """An object file. `headers` holds the text of each file that the source includes, by name."""
    if not (clang := shutil.which("clang")):
        raise DumbbellError(f"compiling for the kernel needs clang; {INSTALL}")
    flags = [*FLAGS, *(f"-D{name}={value}" for name, value in macros.items())]
    flags.append(f"-I/usr/include/{platform.machine()}-linux-gnu")  # where Debian has asm/types.h
    files = {source.name: source.read_text(), **headers}
    key = loader.key_of({}, flags, list(files.items()), Path(clang).stat().st_mtime)
    return loader.cached(None, key, lambda: (_run_clang([*flags, source.name], files), True))


def _run_clang(arguments: list[str], files: Mapping[str, str]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        command = ["clang", *arguments, f"-fdebug-prefix-map={folder}=.", "-c", "-o", "-"]
        done = subprocess.run(command, capture_output=True, cwd=folder)
    complaint = done.stderr.decode(errors="replace").strip()
    if "file not found" in complaint:
        raise DumbbellError(f"clang needs libbpf's headers; {INSTALL}\n{complaint}")
    if done.returncode:
        raise Rejected(f"clang refused it: {complaint[:1000]}")
    return done.stdout

"""A sender as files that load into the kernel of a machine with no Python or clang."""

from pathlib import Path
from typing import Any

import jinja2

from dumbbell.errors import InputError
from dumbbell.interface import Sender
from dumbbell.kernel import shim
from dumbbell.kernel.bpf.build import NotCompilable, translated
from dumbbell.kernel.choice import with_options
from dumbbell.kernel.clang import Rejected
from dumbbell.kernel.shim import Variant
from dumbbell.report.folder import OutputFolder
from dumbbell.runtime import catalog
from dumbbell.runtime.binding import Binding
from dumbbell.version import __version__

LINUX_NAMES = ("reno", "cubic", "bbr", "vegas")
# In the order in which to try them. An object that names a missing hook fails to load, but one
# that lacks the start hook would load on a kernel that has it, and never hear of a restart.
VARIANTS = {
    "tx_start-tso_segs": Variant(has_start_hook=True, sizes_bursts=True),
    "tx_start": Variant(has_start_hook=True),
    "classic": Variant(),
    "tso_segs": Variant(sizes_bursts=True),
}


def map_name(name: str) -> str:
    """What bpftool calls the congestion control. The kernel wants a C identifier here."""
    return f"_{name}"[: shim.MAX_NAME] if name[0].isdigit() or name.startswith("db_") else name


def object_file(binding: Binding, source: str, name: str, variant: Variant) -> bytes:
    """`source` is the binding's translation."""
    assert isinstance(binding.algorithm, Sender)
    try:
        code = shim.compile_shim(variant, binding.algorithm.owns_window, source)
    except Rejected as error:
        raise NotCompilable(binding, error) from None
    return shim.renamed(shim.renamed(code, shim.MAP_NAME, map_name(name)), shim.NAME, name)


def export(
    sender: Any, out: str | Path, *, name: str | None = None, overwrite: bool = False
) -> dict[str, Any]:
    """Write a sender's object files to the folder `out`, with a script, a unit and a note.

    `sender` is as for `run`, as in "qtcp_plus:policy=mine.npz". `name` is what sockets ask for.
    Returns a summary, with the names of the files.
    """
    choice = catalog.choose("sender", sender)
    algorithm, options = with_options(choice)
    if name is None:
        name = choice.label if shim.is_valid_name(choice.label) else algorithm.name
    shim.check_sender(algorithm)
    shim.check_name(name)
    if name in LINUX_NAMES:
        raise InputError(f"Linux has its own {name!r}; choose another name with --name")
    folder = OutputFolder(out, "export", overwrite=overwrite)
    files, summary = _files(Binding(algorithm, options), name)
    folder.write(files)
    return summary


def _files(binding: Binding, name: str) -> tuple[dict[str, bytes], dict[str, Any]]:
    """NAME.bpf.o is the object for this machine's kernel."""
    translation = translated(binding)
    source, memory_bytes = translation.source, translation.memory_bytes
    files = {
        f"{name}.{label}.bpf.o": object_file(binding, source, name, variant)
        for label, variant in VARIANTS.items()
    }
    here = Variant.running() if shim.BTF.exists() else Variant()
    files[f"{name}.bpf.o"] = object_file(binding, source, name, here)
    summary = {"sender": binding.algorithm.name, "name": name, "memory_bytes": memory_bytes}
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    templates = jinja2.Environment(loader=loader, keep_trailing_newline=True)
    facts = summary | {
        "map_name": map_name(name),
        "variants": list(VARIANTS),
        "version": __version__,
    }
    texts = {"load.sh": "load.sh", f"dumbbell-{name}.service": "unit", "README.md": "README.md"}
    for file, template in texts.items():
        files[file] = templates.get_template(f"{template}.jinja").render(facts).encode()
    return files, summary | {"files": sorted(files)}

"""Compile the BPF shim with clang, and register it with the kernel through libbpf."""

import contextlib
import errno
import mmap
import os
import platform
import re
import shutil
import sys
from ctypes import byref, c_uint32, c_void_p
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dumbbell.errors import DumbbellError, InputError
from dumbbell.interface import Sender
from dumbbell.kernel import libbpf, protocol
from dumbbell.kernel.clang import INSTALL, Rejected, compile_bpf
from dumbbell.kernel.libbpf import checked
from dumbbell.native.records import layout

FOLDER = Path(__file__).parent
SOURCE = Path(__file__).with_name("shim.bpf.c")
BTF = Path("/sys/kernel/btf/vmlinux")
OLDEST_KERNEL = (6, 4)  # the first to tie a congestion control to a descriptor
START_HOOK = "cwnd_event_tx_start"  # where a kernel has it, cwnd_event no longer reports a start
MAX_NAME = 15
CAP_NET_ADMIN, CAP_SYS_ADMIN, CAP_PERFMON, CAP_BPF = (1 << bit for bit in (12, 21, 38, 39))
NOT_SUPPORTED = 524  # the kernel's own ENOTSUPP
BPF_F_LINK = 1 << 13
BPF_STRUCT_OPS = 44
# An object is compiled with these two names and renamed afterwards, so one copy serves any name.
NAME, MAP_NAME = "unnamed_control", "unnamed_ops_map"
RECORDS = (protocol.Event, protocol.Answer, protocol.Counts, protocol.Setup)


class NameTaken(InputError):
    """The kernel already has a congestion control of that name."""


def kernel_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", platform.release())[:2]))


def obstacle() -> str | None:
    """What this machine lacks for the shim, and how to get it."""
    if sys.platform != "linux" or kernel_version() < OLDEST_KERNEL:
        return f"Linux 6.4 or later, and this is {platform.system()} {platform.release()}"
    if not _may_load_programs():
        return "root, to load a BPF program; run it with sudo, or in a privileged container"
    if not BTF.exists():
        return f"a kernel built with CONFIG_DEBUG_INFO_BTF, which gives {BTF}; install a stock one"
    if not shutil.which("clang"):
        return f"clang; {INSTALL}"
    try:
        libbpf.library()
    except OSError:
        return f"libbpf 1.0 or later; {INSTALL}"
    return None


def _may_load_programs() -> bool:
    if Path("/proc/self/uid_map").read_text().split() != ["0", "0", "4294967295"]:
        return False  # rights inside a user namespace do not count
    held = int(Path("/proc/self/status").read_text().split("CapEff:")[1].split()[0], 16)
    enough = CAP_BPF | CAP_PERFMON | CAP_NET_ADMIN
    return bool(held & CAP_SYS_ADMIN) or held & enough == enough


def check_sender(sender: Sender) -> None:
    sender.check_host("kernel TCP", offers=())  # it has neither exact ECN feedback nor datagrams


def is_valid_name(name: str) -> bool:
    return bool(re.fullmatch(rf"\w{{1,{MAX_NAME}}}", name, re.ASCII))


def check_name(name: str) -> None:
    if not is_valid_name(name):
        raise InputError(
            f"the kernel takes a name of up to {MAX_NAME} letters, digits and underscores, "
            f"not {name!r}; choose one with --name"
        )


class Variant(NamedTuple):
    """The hooks that differ among kernels. A shim that names a missing hook does not load."""

    has_start_hook: bool = False
    sizes_bursts: bool = False  # Linux 7.4, and kernels patched for BBRv3; others ask for a minimum

    @classmethod
    def running(cls) -> "Variant":
        hooks = libbpf.members(BTF, "tcp_congestion_ops")
        return cls(START_HOOK in hooks, "min_tso_segs" not in hooks)

    @property
    def macros(self) -> dict[str, object]:
        return {
            "START_HOOK": START_HOOK if self.has_start_hook else "cwnd_event",
            "SHARED_EVENT_HOOK": int(not self.has_start_hook),
            "BURST_HOOK": "tso_segs" if self.sizes_bursts else "min_tso_segs",
            "SIZES_BURSTS": int(self.sizes_bursts),
        }


def compile_shim(variant: Variant, owns_window: bool, sender: str | None = None) -> bytes:
    """An object file. `sender` is a translated sender; without one, the shim is the daemon's."""
    macros = {key: value for key, value in vars(protocol).items() if key.isupper()} | {
        "NAME": f'"{NAME}"',
        "MAP_NAME": MAP_NAME,
        "OWNS_WINDOW": int(owns_window),
        "IN_KERNEL": int(sender is not None),
        **variant.macros,
        **{f"{cls.__name__.upper()}_FIELDS": ",".join(layout(cls).fields) for cls in RECORDS},
    }
    files = {path.name: path.read_text() for path in sorted(FOLDER.rglob("*.h"))}
    return compile_bpf(SOURCE, macros, files | {"sender.h": sender or ""})


def renamed(code: bytes, old: str, new: str) -> bytes:
    return code.replace(old.encode(), new.encode().ljust(MAX_NAME, b"\0"))


class Shim(contextlib.ExitStack):
    """The loaded program and its maps. The kernel drops the name when this process ends.

    User space can follow up to `slots - 1` connections at once. A shim that is `replacing` another
    adds to its counts, and takes over its name when it is registered.
    """

    def __init__(self, code: bytes, name: str, slots: int, replacing: "Shim | None" = None) -> None:
        super().__init__()
        self.name, self._replacing = name, replacing
        self._link = 0  # libbpf's, or a descriptor where libbpf makes none
        bpf, code = libbpf.library(), renamed(code, NAME, name)
        self._object = checked(bpf.bpf_object__open_mem(code, len(code), None), "open")
        with contextlib.ExitStack() as stack:
            stack.callback(bpf.bpf_object__close, self._object)
            # Without this flag a registration outlives its process.
            bpf.bpf_map__set_map_flags(self._map(MAP_NAME), BPF_F_LINK)
            if watched := self._map("db_watched"):
                bpf.bpf_map__set_max_entries(watched, slots)
            if replacing:
                counts = replacing.descriptor("db_counts")
                checked(bpf.bpf_map__reuse_fd(self._map("db_counts"), counts), "replace")
            self._load()
            free = self.descriptor("db_free_slots")
            for slot in range(slots - 1, 0, -1):
                checked(bpf.bpf_map_update_elem(free, None, byref(c_uint32(slot)), 0), "fill")
            self.push(stack.pop_all())

    def _load(self) -> None:
        with libbpf.messages() as lines:
            result = libbpf.library().bpf_object__load(self._object)
        if result == -errno.EPERM:
            raise DumbbellError(
                "the kernel does not permit loading a BPF program; run this with sudo, and outside "
                "any container or security policy that forbids the bpf system call"
            )
        if result == -NOT_SUPPORTED:
            raise DumbbellError(
                "this kernel cannot run a congestion control in BPF; it needs CONFIG_BPF_JIT, and "
                "the sysctl net.core.bpf_jit_enable set to 1"
            )
        if result < 0:
            log = "".join(lines).partition("-- END PROG LOAD LOG")[0].splitlines()
            raise Rejected(
                "\n    ".join([f"the kernel refused it ({os.strerror(-result)}):", *log[-4:]])
            )

    def _map(self, name: str) -> int | None:
        found = libbpf.library().bpf_object__find_map_by_name(self._object, name.encode())
        return int(found) if found else None

    def descriptor(self, name: str) -> int:
        return int(libbpf.library().bpf_map__fd(self._map(name)))

    def share(self, name: str, length: int, offset: int = 0, *, writable: bool = True) -> mmap.mmap:
        """A map's memory, which lasts as long as the object returned."""
        access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
        return mmap.mmap(self.descriptor(name), length, access=access, offset=offset)

    def sum_over_processors(self, name: str, words: int) -> NDArray[np.int64]:
        bpf = libbpf.library()
        rows = np.zeros((bpf.libbpf_num_possible_cpus(), words), np.int64)
        key = byref(c_uint32(0))
        checked(bpf.bpf_map_lookup_elem(self.descriptor(name), key, rows.ctypes.data), "read")
        return np.asarray(rows.sum(axis=0))

    def register(self) -> None:
        """Offer the name to sockets, until this shim is closed, or the one that it replaces.

        A replacement leaves no gap in which the name is missing. Open connections keep their shim.
        """
        bpf, ops = libbpf.library(), self._map(MAP_NAME)
        # Before 1.2, libbpf ignores BPF_F_LINK: it fills the map, but makes no link.
        makes_links = (bpf.libbpf_major_version(), bpf.libbpf_minor_version()) >= (1, 2)
        try:
            if not makes_links:
                filled = checked(bpf.bpf_map__attach_struct_ops(ops), "register")
                bpf.bpf_link__disconnect(filled)
                bpf.bpf_link__destroy(filled)
            if self._replacing:
                self._link = self._replacing._link
                if makes_links:
                    checked(
                        bpf.bpf_link__update_map(c_void_p(self._link), c_void_p(ops)), "replace"
                    )
                else:
                    checked(
                        bpf.bpf_link_update(self._link, self.descriptor(MAP_NAME), None), "replace"
                    )
            elif makes_links:
                self._link = checked(bpf.bpf_map__attach_struct_ops(ops), "register")
                self.callback(bpf.bpf_link__destroy, self._link)
            else:
                made = bpf.bpf_link_create(self.descriptor(MAP_NAME), 0, BPF_STRUCT_OPS, None)
                self._link = checked(made, "register")
                self.callback(os.close, self._link)
        except FileExistsError:
            raise NameTaken(
                f"the kernel already has a congestion control named {self.name!r}; "
                "choose another with --name"
            ) from None

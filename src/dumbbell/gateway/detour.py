"""Load the BPF programs that divert an interface's packets to a device, and send them back."""

import contextlib
import mmap
import os
import platform
import struct
import sys
from ctypes import c_char_p, c_int, c_void_p
from pathlib import Path

from dumbbell.errors import DumbbellError
from dumbbell.gateway.interfaces import Device, Interface
from dumbbell.kernel import libbpf, shim
from dumbbell.kernel.clang import compile_bpf
from dumbbell.kernel.libbpf import checked

SOURCE = Path(__file__).with_name("detour.bpf.c")
OLDEST_KERNEL = (6, 6)  # the first with tcx, which ties a program on an interface to a descriptor
TCX_INGRESS, TCX_EGRESS = 46, 47
# A `struct bpf_link_create_opts` with BPF_F_BEFORE. Going first, the detour is over before other
# programs on the interface see a packet, so they see it once.
ATTACH_FIRST = struct.pack("NI4x", 16, 1 << 3)


def obstacle() -> str | None:
    """What this machine lacks for shaping, and how to get it."""
    if sys.platform != "linux" or shim.kernel_version() < OLDEST_KERNEL:
        return f"Linux 6.6 or later, and this is {platform.system()} {platform.release()}"
    return shim.obstacle()


def attach(stack: contextlib.ExitStack, interface: Interface, device: Device) -> mmap.mmap:
    """Attach the programs until `stack` closes or the process ends, and return the lease's memory.

    The lease starts out expired, so nothing is diverted yet.
    """
    bpf = libbpf.library()
    find_program, program_descriptor = bpf.bpf_object__find_program_by_name, bpf.bpf_program__fd
    find_program.restype, find_program.argtypes = c_void_p, (c_void_p, c_char_p)
    program_descriptor.restype, program_descriptor.argtypes = c_int, (c_void_p,)
    indices = {"INTERFACE": interface.index, "DEVICE": device.index}
    code = compile_bpf(SOURCE, indices | {"HAS_ETHERNET": int(interface.has_ethernet)}, {})
    loaded = checked(bpf.bpf_object__open_mem(code, len(code), None), "open")
    stack.callback(bpf.bpf_object__close, loaded)
    checked(bpf.bpf_object__load(loaded), "load")
    for name, index, hook in (
        (b"admit", device.index, TCX_EGRESS),
        (b"send_back", device.index, TCX_INGRESS),
        (b"divert", interface.index, TCX_EGRESS),
    ):
        program = program_descriptor(find_program(loaded, name))
        link = bpf.bpf_link_create(program, index, hook, ATTACH_FIRST)
        if link < 0:
            raise DumbbellError(
                f"cannot attach a BPF program to {interface.name} ({os.strerror(-link)}); "
                "shaping needs a kernel built with CONFIG_NET_XGRESS"
            )
        stack.callback(os.close, link)
    lease = bpf.bpf_map__fd(bpf.bpf_object__find_map_by_name(loaded, b"lease"))
    return mmap.mmap(lease, mmap.PAGESIZE)

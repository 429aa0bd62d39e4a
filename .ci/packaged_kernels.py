"""Boot Debian's packaged kernels in QEMU. On each, every sender must load and carry a transfer.

Older verifiers refuse programs that newer ones accept. The guests have bpftool and BusyBox, and no
Python or clang. Run this with the project's Python; name senders to check only those.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import kernel_senders

import dumbbell
from dumbbell.kernel.bpf.build import translated
from dumbbell.kernel.export import object_file
from dumbbell.kernel.shim import Variant

SERIES = ("6.1", "6.12")
PATIENCE_S = 900
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs devtmpfs /dev
ip link set lo mtu 1500 up
for folder in /senders/*; do
  name=${folder##*/}
  cd $folder
  if [ -e load.sh ]; then sh load.sh; else bpftool struct_ops register $name.bpf.o; fi 2>&1 | tail
  sysctl -qw net.ipv4.tcp_congestion_control=$name || continue
  nc -l -p 5000 -e sh -c 'head -c 300000 | wc -c' &
  until netstat -ltn | grep -q :5000; do sleep 0.05; done
  received=$(head -c 300000 /dev/zero | nc 127.0.0.1 5000)
  newest=$(bpftool map show | awk -F: '/db_counts/ {id=$1} END {print id}')
  counts=$(bpftool -j map dump id $newest)
  sysctl -qw net.ipv4.tcp_congestion_control=cubic
  if [ -e load.sh ]; then sh load.sh remove; else bpftool struct_ops unregister name $name; fi
  grep -qw $name /proc/sys/net/ipv4/tcp_available_congestion_control ||
    echo "RESULT $name $received $counts"
done
poweroff -f
"""


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def fetch_kernel(series, folder):
    pattern = rf"^linux-image-{re.escape(series)}\..*-cloud-amd64-unsigned$"
    packages = re.findall(r"^\S+", output("apt-cache", "search", "-n", pattern), re.M)
    if not packages:
        sys.exit(
            f"apt offers no Linux {series}; this check needs Debian 12, after `apt-get update`"
        )
    newest = max(packages, key=lambda name: list(map(int, re.findall(r"\d+", name))))
    folder.mkdir()
    unpack = 'apt-get -qq download "$0" && dpkg --fsys-tarfile ./*.deb | tar -x ./boot'
    output("sh", "-c", unpack, newest, cwd=folder)
    return next(folder.glob("boot/vmlinuz-*"))


def build_image(names, root):
    """Returns the guest's file system, and the senders' names in it."""
    for folder in ("bin", "proc", "sys", "dev", "senders"):
        (root / folder).mkdir(parents=True)
    for program in ("busybox", "bpftool"):
        shutil.copy(shutil.which(program) or f"/usr/sbin/{program}", root / "bin")
    for library in re.findall(r"(/\S+) \(", output("ldd", root / "bin/bpftool")):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    dumbbell.export("newreno", root / "senders/exported", name="exported")
    for sender in names:
        name = f"x_{sender}"[:15]
        binding = kernel_senders.binding_of(sender)
        code = object_file(binding, translated(binding).source, name, Variant())
        (root / "senders" / name).mkdir()
        (root / "senders" / name / f"{name}.bpf.o").write_bytes(code)
    output("sh", "-c", "find . | busybox cpio -o -H newc > ../initrd", cwd=root)
    return root.parent / "initrd", sorted(path.name for path in (root / "senders").iterdir())


def passes(kernel, image, names):
    machine = ["-m", "1024", "-nographic", "-no-reboot", "-nic", "none"]
    boot = ["-kernel", kernel, "-initrd", image, "-append", "console=ttyS0 quiet panic=-1"]
    said = output(
        "qemu-system-x86_64", *machine, *boot, stdin=subprocess.DEVNULL, timeout=PATIENCE_S
    )
    working = set()
    for name, dump in re.findall(r"RESULT (\w+) 300000 (.*)", said):
        counts = json.loads(dump)[0]["formatted"]["values"][0]["value"]
        if counts["acks"] > 0 and counts["fallbacks"] == 0:
            working.add(name)
    if failed := sorted(set(names) - working):
        said = re.sub(r"(RESULT \w+ \d*).*", r"\1", said)
        print(f"{said}\n{kernel.name}: {', '.join(failed)} failed")
    else:
        print(f"{kernel.name}: all {len(names)} senders loaded, carried a transfer and unloaded")
    return not failed


def main(senders):
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor() as pool:
        folder = Path(temporary)
        kernels = pool.map(lambda series: fetch_kernel(series, folder / series), SERIES)
        image, names = build_image(senders or kernel_senders.NAMES, folder / "root")
        return all(list(pool.map(lambda kernel: passes(kernel, image, names), kernels)))


sys.exit(not main(sys.argv[1:]))

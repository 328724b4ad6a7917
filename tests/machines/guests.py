"""Machines under QEMU, with no network, that run shell scripts for the host."""

import dataclasses
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import builds
import library
import tools
from debian import call, unpacked

# In the order of loading. A kernel may have any of them built in.
MODULES = """virtio virtio_ring virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci netfs fscache 9pnet 9pnet_virtio
    9p""".split()
AS_USER = """#!/busybox/sh\nexec su -p -s /busybox/sh -c 'exec "$@"' -- user sh "$@"\n"""
ACK = b"\x06"


@dataclasses.dataclass(frozen=True)
class Machine:
    arch: str = "amd64"
    kernel: str = "bookworm"  # as builds.kernel() names it
    cpu: str = "max"
    cpus: object = 2  # a number, or anything else that -smp takes
    memory: str = "2G"
    arguments: str = ""  # for the kernel
    icount: bool = False  # time goes by instructions, whatever the host's load
    shift: int = 0  # an instruction then takes 2**shift ns. With 3, a guest's second costs about one of the host's
    packages: tuple = ()  # more for the /usr of arm64. x86 has the host's

    def but(self, **changes):
        return dataclasses.replace(self, **changes)


X86 = Machine()
X86_5_10 = Machine(kernel="bullseye")
ARM64 = Machine(arch="arm64", cpu="cortex-a76", cpus=1, icount=True)
ARM64_PERF = ARM64.but(packages=("linux-perf",))
ARM64_PAUTH = ARM64_PERF.but(cpu="max,pauth-impdef=on")


class Guest:
    """Boots on entering a `with`, and is switched off on leaving it."""

    def __init__(self, machine):
        self.machine = machine
        self.is_arm64 = machine.arch == "arm64"
        self.root = builds.arm64_sysroot(*machine.packages) if self.is_arm64 else Path("/")
        self.build = builds.arm64_build() if self.is_arm64 else library.BUILD
        self.kernel = builds.kernel(machine.kernel, machine.arch)
        self.console = b""

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="guest-", dir=tools.SHARED))
        self.exchange, self.symfs = self.folder / "exchange", self.folder / "symfs"
        self.exchange.mkdir()
        self.symfs.mkdir()
        for name in "usr", "lib", "bin":
            (self.symfs / name).symlink_to(self.root / name)
        (self.symfs / tools.SHARED.parts[1]).symlink_to(Path(*tools.SHARED.parts[:2]))
        (self.symfs / "opt").symlink_to(self.folder / "initramfs/opt")
        self._write_initramfs()
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0)
        self.qemu = subprocess.Popen(["setpriv", "--pdeathsig=KILL", *self._qemu_command()], **pipes)
        self._wait(300)
        return self

    def __exit__(self, *_):
        with self.qemu:
            self.qemu.kill()
        shutil.rmtree(self.folder)

    def program(self, source, *flags, name=None, traced=False):
        """Builds one of tests/programs for this machine, into the current folder. `traced` links libringside."""
        compilers = (builds.ARM64_GCC, builds.ARM64_GXX) if self.is_arm64 else ("gcc", "g++")
        if traced:
            archive = ["-Wl,--whole-archive", self.build / "libringside.a", "-Wl,--no-whole-archive"]
            flags = (f"-I{tools.ROOT / 'include'}", *flags, *archive)
        return tools.own_copy(tools.program(source, *flags, compiler=compilers[str(source).endswith(".cpp")]), name)

    def run(self, script, status=0, user=False, timeout=300):
        """Runs `sh -e` on a copy of the current folder, and copies that back. Otherwise it is like tools.run()."""
        (self.exchange / "job").write_text(script)
        call("tar", "-cf", self.exchange / "in.tar", "--owner=0", "--group=0", ".")
        self.qemu.send_signal(signal.SIGCONT)
        self.qemu.stdin.write(f"{'user' if user else 'root'} {Path.cwd()}\n".encode())
        self._wait(timeout)
        call("tar", "-xf", self.exchange / "out.tar", "--no-same-owner", "--touch")
        code, out, err = ((self.exchange / name).read_bytes() for name in ("status", "stdout", "stderr"))
        done = subprocess.CompletedProcess(
            script, int(code), out.decode(errors="replace"), err.decode(errors="replace")
        )
        done.raw = out
        if done.returncode != status and (status is not None or tools.has_crashed(done.returncode)):
            raise RuntimeError(f"{script}\ngave {done.returncode}:\n{done.stdout[-2000:]}{done.stderr}")
        return done

    def _write_initramfs(self):
        top = self.folder / "initramfs"
        for name in "busybox dev etc host modules opt/bin opt/lib proc sys tmp usr".split():
            (top / name).mkdir(parents=True)
        for name in "bin", "sbin", "lib", "lib64":
            (top / name).symlink_to(f"usr/{name}")
        busybox = self.root if self.is_arm64 else unpacked("bookworm", "amd64", "busybox-static")
        shutil.copy(busybox / "bin/busybox", top / "busybox")
        shutil.copy(Path(__file__).with_name("init"), top)
        shutil.copy(self.build / "ringside", top / "opt/bin")
        shutil.copy(self.build / "libringside.so.0", top / "opt/lib")
        (top / "opt/bin/as_user").write_text(AS_USER)
        (top / "opt/bin/as_user").chmod(0o755)
        (top / "etc/passwd").write_text("root::0:0::/tmp:/busybox/sh\nuser::1000:1000::/tmp:/busybox/sh\n")
        (top / "etc/group").write_text("root::0:\nuser::1000:\n")
        found = {path.name.split(".")[0]: path for path in self.kernel.glob("usr/lib/modules/**/*.ko*")}
        for turn, name in enumerate(MODULES):
            if name in found:
                shutil.copy(found[name], top / "modules" / f"{turn:02}-{found[name].name}")
        call("sh", "-c", "chmod -R a+rX . && find . | cpio -o -H newc -R 0:0 >../initrd", cwd=top)

    def _qemu_command(self):
        machine = self.machine
        program, board, port = ("aarch64", "virt", "ttyAMA0") if self.is_arm64 else ("x86_64", "q35", "ttyS0")
        # Emulated interrupts are slow enough for the kernel to lower its highest sampling rate.
        arguments = f"console={port} quiet panic=-1 sysctl.kernel.perf_cpu_time_max_percent=0 {machine.arguments}"
        (image,) = self.kernel.glob("boot/vmlinuz-*")
        shared = "local,security_model=none,multidevs=remap"
        return [
            *f"qemu-system-{program} -M {board} -accel tcg -cpu {machine.cpu} -smp {machine.cpus}".split(),
            *f"-m {machine.memory} -nodefaults -nic none -display none -serial stdio -no-reboot".split(),
            *(["-icount", f"shift={machine.shift},sleep=off"] if machine.icount else []),
            *["-kernel", image, "-initrd", self.folder / "initrd", "-append", arguments],
            *["-virtfs", f"{shared},mount_tag=usr,readonly=on,path={self.root / 'usr'}"],
            *["-virtfs", f"{shared},mount_tag=host,path={self.exchange}"],
        ]

    def _wait(self, timeout):
        deadline = time.monotonic() + timeout
        text = b""
        while ACK not in text:
            ready, _, _ = select.select([self.qemu.stdout], [], [], max(0, deadline - time.monotonic()))
            text = os.read(self.qemu.stdout.fileno(), 65536) if ready else b""
            self.console += text
            if not text:
                self.qemu.kill()
                self.qemu.wait()
                why = "has stopped" if ready else f"did not answer in {timeout} s"
                raise RuntimeError(f"the guest {why}:\n{self.console[-6000:].decode(errors='replace')}")
        if self.machine.icount:
            # With nothing to wait for, its clock would race ahead on a whole CPU of the host.
            self.qemu.send_signal(signal.SIGSTOP)


def main(machine, script, *sources):
    with tempfile.TemporaryDirectory() as shared:
        tools.SHARED = Path(shared)
        with Guest(eval(machine)) as guest:
            for source in sources:
                guest.program(source, traced=True)
            done = guest.run(f"exec 2>&1\n{script}\n", status=None)
    print(done.stdout, end="")
    return done.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""This checkout built for arm64, and kernels for guests."""

import functools
import os
from pathlib import Path

from debian import LIBRARIES, cached, call, locked, unpacked
from tools import ROOT

JOBS = os.environ.get("JOBS") or os.cpu_count()
CFLAGS = os.environ.get("MACHINES_CFLAGS") or "-O2 -g1"
CMAKE_FLAGS = ["-DRINGSIDE_WERROR=ON", "-DRINGSIDE_LTO=OFF", f"-DCMAKE_C_FLAGS_RELWITHDEBINFO={CFLAGS}"]
TARGETS = ["--parallel", JOBS, "--target", "ringside", "shared", "static"]

# Debian's unversioned cross compilers cannot be installed beside gcc-multilib.
ARM64_GCC, ARM64_GXX = "aarch64-linux-gnu-gcc-12", "aarch64-linux-gnu-g++-12"

IRQSOFF_OPTIONS = """
    64BIT SMP PREEMPT HIGH_RES_TIMERS NO_HZ_IDLE CC_OPTIMIZE_FOR_SIZE BLK_DEV_INITRD BINFMT_ELF BINFMT_SCRIPT DEVTMPFS
    TMPFS SERIAL_8250 SERIAL_8250_CONSOLE PCI NET UNIX VIRTIO_MENU VIRTIO_PCI NET_9P NET_9P_VIRTIO NETWORK_FILESYSTEMS
    9P_FS MODULES MODULE_UNLOAD DEBUG_KERNEL PERF_EVENTS FTRACE IRQSOFF_TRACER PREEMPT_TRACER UNWINDER_FRAME_POINTER
    INET PCI_MSI""".split()


def arm64_sysroot(*packages):
    return unpacked("bookworm", "arm64", *LIBRARIES, "libstdc++6", "dash", "busybox-static", "ncurses-base", *packages)


@functools.lru_cache(maxsize=None)
def arm64_build(*options):
    """The folder with ringside and libringside. The options are CMake's."""
    sysroot = arm64_sysroot()
    cross = dict(SYSTEM_NAME="Linux", SYSTEM_PROCESSOR="aarch64", C_COMPILER=ARM64_GCC, SYSROOT=sysroot)
    cross.update(FIND_ROOT_PATH_MODE_PROGRAM="NEVER", FIND_ROOT_PATH_MODE_LIBRARY="ONLY", SKIP_RPATH="ON")
    searched = f"{sysroot}/usr/lib/aarch64-linux-gnu/pkgconfig:{sysroot}/usr/share/pkgconfig"
    env = {**os.environ, "PKG_CONFIG_SYSROOT_DIR": str(sysroot), "PKG_CONFIG_LIBDIR": searched}
    with locked("build-arm64", ROOT, sysroot, CFLAGS, options) as build:
        settings = [f"-DCMAKE_{name}={value}" for name, value in cross.items()]
        call("cmake", "-S", ROOT, "-B", build, *CMAKE_FLAGS, *settings, *options, env=env)
        call("cmake", "--build", build, *TARGETS, env=env)
    return build


def arm64_unit_test(source):
    """Builds one of the unit tests into the current folder, beside the cmocka that it loads from there."""
    usr = unpacked("bookworm", "arm64", "libcmocka-dev", only="cmocka") / "usr"
    call("cp", usr / "lib/aarch64-linux-gnu/libcmocka.so.0", ".")
    call("ar", "rcsT", "core.a", *arm64_build().glob("CMakeFiles/core.dir/src/**/*.o"))
    flags = ["-O2", "-D_GNU_SOURCE", f"-I{usr}/include", f"-iquote{ROOT}/src", f"-iquote{ROOT}/tests", "-Wl,-rpath,."]
    inputs = [ROOT / "tests" / source, ROOT / "tests/support.c", "core.a", "libcmocka.so.0", "-lm"]
    call(ARM64_GCC, *flags, *inputs, "-o", Path(source).stem)
    os.remove("core.a")


def irqsoff_kernel():
    """No Debian kernel has the irqsoff tracer. This one takes about ten minutes of CPU time to build."""

    def fill(root):
        source = root / "source"
        source.mkdir(parents=True)
        package = unpacked("bookworm", "amd64", "linux-source-6.1", only="^linux-source")
        call("tar", "-x", "--strip-components=1", "-f", package / "usr/src/linux-source-6.1.tar.xz", cwd=source)
        options = [f"CONFIG_{name}=y\n" for name in IRQSOFF_OPTIONS] + ["CONFIG_PREEMPTIRQ_DELAY_TEST=m\n"]
        Path(source, "wanted.config").write_text("".join(options))
        (root / "boot").mkdir()
        call("make", "allnoconfig", "KCONFIG_ALLCONFIG=wanted.config", cwd=source)
        call("make", f"-j{JOBS}", "bzImage", "modules", cwd=source)
        (source / "arch/x86/boot/bzImage").rename(root / "boot/vmlinuz-irqsoff")
        (source / "kernel/trace/preemptirq_delay_test.ko").rename(root / "preemptirq_delay_test.ko")
        call("rm", "-r", source)

    return cached("linux-irqsoff", IRQSOFF_OPTIONS, fill)


def kernel(name, arch):
    """A folder with boot/vmlinuz-* and the modules. `name` is "irqsoff", or Debian's SUITE or SUITE-FLAVOUR."""
    if name == "irqsoff":
        return irqsoff_kernel()
    suite, *flavour = name.split("-")
    return unpacked(suite, arch, "-".join(["linux-image", arch, *flavour]), only="^linux-(image|binary|modules)-")

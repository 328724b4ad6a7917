"""Newer releases of Debian in a chroot, and builds against the headers and C libraries of other distributions."""

import os
import re
import shutil

import pytest
from builds import CFLAGS, CMAKE_FLAGS, TARGETS
from debian import LIBRARIES, cached, call, locked, unpacked
from tools import ROOT, folded, need, needs_root, program, run, share

TOOLS = """bash dash libc-bin coreutils util-linux mount grep sed findutils xz-utils dwz gcc make cmake pkgconf
    protobuf-c-compiler python3-pytest python3-pytest-rerunfailures""".split()
NAMES = ["tests/cli/test_names.py", "tests/cli/test_debug_info.py"]
WITH_PERF = [f"tests/cli/test_{name}.py" for name in "report script record inputs text_inputs wall latency".split()]

# The mounts end with their namespace. The root is made one, so that tests can have namespaces of their own.
ENTER = """root=$1 source=$2 build=$3; shift 3
    mkdir -p $root/proc $root/sys $root/dev $root/tmp $root/ringside $root/build
    mount --bind $root $root
    for folder in proc sys dev; do mount --rbind /$folder $root/$folder; done
    mount -t tmpfs none $root/tmp
    mount --bind -o ro $source $root/ringside
    mount --bind $build $root/build
    exec chroot $root env -i -C /ringside PATH=/usr/bin:/usr/sbin HOME=/tmp RINGSIDE=/build/ringside "$@"
"""


def build_and_test(suite, packages, *tests):
    """Builds with warnings as errors, and runs those of tests/cli. Returns what pytest printed."""
    root = unpacked(suite, "amd64", *LIBRARIES, *TOOLS, *packages)
    with locked(f"build-{suite}", ROOT, CFLAGS) as build:
        build.mkdir(exist_ok=True)
        inside = ["unshare", "--mount", "sh", "-ec", ENTER, "sh", root, ROOT, build]
        call(*inside, "cmake", "-B", "/build", "-DCMAKE_C_COMPILER=gcc", *CMAKE_FLAGS)
        call(*inside, "cmake", "--build", "/build", *TARGETS)
        return call(*inside, "python3", "-m", "pytest", "--tb=short", *tests)


def passed(printed):
    return int(re.search(r"(\d+) passed", printed)[1])


@needs_root
@pytest.mark.ci
def test_debian_13_builds_and_gives_names_and_lines():
    assert passed(build_and_test("trixie", [], *NAMES)) > 80


@needs_root
@pytest.mark.parametrize("suite", ["trixie", "sid"])
def test_names_lines_and_files_to_and_from_its_perf(suite):
    printed = build_and_test(suite, ["linux-perf", "g++", "libc6-dbg", "binutils-gold"], *NAMES, *WITH_PERF)
    assert passed(printed) > 400 and "needs perf\n" not in printed


def library_headers():
    """Only the libraries' own, so none of this machine's C library. demangle.h is where binutils-devel has it."""

    def fill(folder):
        packages = [name for name in LIBRARIES if name != "libc6-dev"]
        root = unpacked("bookworm", "amd64", *packages, only="|".join([*packages, "libzycore-dev"]))
        shutil.copytree(root / "usr/include", folder, symlinks=True)
        for header in (folder / "libiberty").iterdir():
            header.rename(folder / header.name)

    return cached("headers", LIBRARIES, fill)


def build_against(name, compiler, flags):
    """The libraries are this machine's. What they need of its C library is left for the loader."""
    headers = library_headers()
    settings = dict(C_COMPILER=compiler, C_FLAGS=f"{flags} -isystem {headers}", INCLUDE_PATH=headers)
    settings.update(LIBRARY_PATH="/usr/lib/x86_64-linux-gnu", EXE_LINKER_FLAGS="-Wl,--allow-shlib-undefined")
    with locked(f"build-{name}", ROOT, CFLAGS, settings) as build:
        call("cmake", "-S", ROOT, "-B", build, *CMAKE_FLAGS, *(f"-DCMAKE_{k}={v}" for k, v in settings.items()))
        call("cmake", "--build", build, *TARGETS)
    return build


def test_it_builds_with_the_glibc_and_kernel_headers_of_rhel_8():
    need("micromamba")
    packages = ["sysroot_linux-64=2.28", "kernel-headers_linux-64=4.18"]
    create = ["micromamba", "create", "-q", "-y", "-c", "conda-forge", *packages, "-p"]
    sysroot = cached("rhel-8", packages, lambda prefix: call(*create, prefix)) / "x86_64-conda-linux-gnu/sysroot"
    build = build_against("rhel-8", "gcc", f"--sysroot={sysroot} -B{sysroot}/usr/lib64 -L{sysroot}/usr/lib64")
    versions = re.findall(r"GLIBC_2\.(\d+)", run("objdump", "-T", build / "ringside").stdout)
    assert max(map(int, versions)) <= 28
    run(build / "ringside", "record", "-e", "cpu-clock", program("split.c"))
    assert share(folded(), "^split;_start;.*;main;(parse|render)") > 0.9


def test_it_builds_with_musl_and_its_library_runs():
    need("musl-gcc")
    linux = unpacked("bullseye", "amd64", "linux-libc-dev") / "usr/include"
    build = build_against("musl", "musl-gcc", f"-isystem {linux} -isystem {linux}/x86_64-linux-gnu")
    flags = ["-DWITH_SPANS", f"-I{ROOT / 'include'}", f"-L{build}", "-Wl,--no-as-needed", "-lringside"]
    laggard = program("laggard.c", *flags, compiler="musl-gcc")
    done = run("ringside", "latency", "span", "--", laggard, 100, env={**os.environ, "LD_LIBRARY_PATH": str(build)})
    assert ": 100 intervals" in done.stdout

"""Every command on arm64, and recordings that cross between it and x86-64."""

import os
import re
import shutil
from pathlib import Path

import builds
import pytest
from guests import ARM64, ARM64_PAUTH, ARM64_PERF
from pgo import functions
from test_stacks import KINDS, LEAF, MAIN
from tools import PROGRAMS, counts, folded, need, own_copy, parse_folded, program, record, ringside, run
from tools import share, table
from traces import count, figure, left_out, traces

NO_FRAME_POINTERS = "-fomit-frame-pointer"
NO_CFI = "-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"
SIGNED = ("-mbranch-protection=standard",)
TRUNCATED = r"\[truncated\]"
AS_USER = "sysctl -qw kernel.perf_event_paranoid=2; as_user"


def stacks_in(guest, *arguments):
    return parse_folded(guest.run(f"ringside export --no-inline {' '.join(arguments)}").stdout)


@pytest.mark.ci
def test_cycles_split_a_program_and_name_the_kernel(boot):
    guest = boot(ARM64)
    guest.program("split.c", NO_FRAME_POINTERS)
    guest.run("ringside record -F 4000 ./split 400")
    assert "cycles" in ringside("report").stdout
    stacks = stacks_in(guest)
    assert share(stacks, "^split;_start;.*;main;parse") == pytest.approx(0.75, abs=0.02)
    print(f"parse: {share(stacks, ';main;parse'):.2%}, render: {share(stacks, ';main;render'):.2%}")
    assert share(stacks, "^split;_start;.*;main;render") == pytest.approx(0.25, abs=0.02)
    guest.run("ringside record -F 10000 dd if=/dev/zero of=/dev/null bs=1 count=50000")
    assert share(folded(), ";el0t_64_sync;.*;vfs_read") > 0.05


@pytest.mark.parametrize("user", ["", AS_USER], ids=["root", "user"])
def test_a_cxx_program_without_frame_pointers_has_whole_stacks(boot, user):
    guest = boot(ARM64)
    guest.program("shapes.cpp", NO_FRAME_POINTERS)
    guest.run(f"{user} ringside record -F 10000 ./shapes 3000000")
    stacks = stacks_in(guest)
    assert stacks.total() > 2000 and share(stacks, TRUNCATED) <= 0.01
    # A throw ends by overwriting its own saved registers.
    assert share(stacks, "^shapes;_start;[^;]+;[^;]+;main(;|$)", ";main(?!;.*_Unwind)(;|$)") == 1
    print(f"whole stacks: {1 - share(stacks, TRUNCATED):.2%} of {stacks.total()}")
    assert share(stacks, "@plt$") > 0.005 and share(stacks, ";main;.*_Unwind_RaiseException") > 0.005


@pytest.mark.parametrize("kind", [pytest.param(kind, marks=[pytest.mark.ci] * (kind == "signal")) for kind in KINDS])
def test_stacks_are_whole_and_right(boot, kind):
    guest = boot(ARM64)
    guest.program("awkward.c", NO_FRAME_POINTERS)
    guest.run(f"ringside record -F 4000 ./awkward {kind}")
    among, expected = KINDS[kind]
    stacks = stacks_in(guest)
    assert share(stacks, expected, among) == 1
    assert share(stacks, TRUNCATED) < 0.02
    assert kind != "signal" or share(stacks, "await_signal;__kernel_rt_sigreturn;handler", among) == 1


def test_lazy_binding_is_crossed(boot):
    guest = boot(ARM64)
    guest.program("calls.c", NO_FRAME_POINTERS, "-Wl,-z,lazy")
    guest.run("ringside record -e cycles:u env LD_BIND_NOT=1 ./calls 100000")
    assert share(stacks_in(guest), "^calls;_start;[^;]+;[^;]+;main;seek;ld-linux", "seek;ld-linux") == 1


@pytest.mark.parametrize("flags", [(), ("-O0",), (NO_FRAME_POINTERS,)], ids=["O2", "O0", "omitted"])
def test_code_without_cfi_is_unwound_by_its_instructions(boot, flags):
    guest = boot(ARM64)
    guest.program("leafy.c", *NO_CFI, *flags)
    guest.run("ringside record -F 10000 ./leafy")
    assert share(stacks_in(guest), "^leafy;_start;.*;main;outer(;middle(;leaf)?)?$", "(outer|middle|leaf)$") == 1


@pytest.mark.parametrize("kind", ["signal", "vdso", "realigned"])
@pytest.mark.parametrize("flags", [(), NO_CFI], ids=["cfi", "no-cfi"])
def test_signed_return_addresses(boot, kind, flags):
    guest = boot(ARM64_PAUTH)
    guest.program("awkward.c", *SIGNED, *flags)
    guest.run(f"grep -q paca /proc/cpuinfo; ringside record -F 4000 ./awkward {kind}")
    among, expected = KINDS[kind]
    assert share(stacks_in(guest), expected, among) == 1


def test_the_kernels_walk_carries_on_where_the_bytes_end(boot):
    guest = boot(ARM64_PAUTH)
    guest.program("awkward.c", *SIGNED)
    guest.run("ringside record --call-graph unwind,512 ./awkward deep 90")
    assert share(stacks_in(guest), MAIN + "(recurse;){91}leaf", LEAF) == 1


@pytest.mark.parametrize("recorder", ["ringside", "perf"])
def test_frame_pointer_stacks_have_the_leafs_caller(boot, recorder):
    guest = boot(ARM64_PAUTH)
    guest.program("leafy.c", *SIGNED)
    guest.run(f"{recorder} record -F 10000 --call-graph fp ./leafy")
    here = folded("--no-inline", "--symfs", guest.symfs)
    for stacks in stacks_in(guest), here:
        assert share(stacks, ";main;outer(;middle(;leaf)?)?$", "(outer|middle|leaf)$") == 1
    if recorder == "ringside":
        Path("leafy").unlink()
        assert share(folded("--no-inline"), ";main;outer;middle;leaf$", "leaf$") == 1


@pytest.mark.parametrize("recorder, output", [("ringside", ""), ("perf", ""), ("perf", "-o - >perf.data")])
def test_stack_copies_are_unwound_on_x86(boot, recorder, output):
    guest = boot(ARM64_PAUTH)
    guest.program("awkward.c", NO_FRAME_POINTERS, *SIGNED)
    guest.run(f"{recorder} record {output} -e cycles:u --call-graph dwarf,16384 ./awkward signal")
    among, expected = KINDS["signal"]
    assert share(folded("--no-inline", "--symfs", guest.symfs), expected, among) == 1


def test_perf_reads_our_file_and_we_name_the_kernel_in_perfs(boot):
    guest = boot(ARM64_PERF)
    for recorder in "ringside", "perf":
        guest.run(f"{recorder} record -F 10000 dd if=/dev/zero of=/dev/null bs=1 count=50000")
        ours, perfs = (
            table(guest.run(f"{reader} report --stdio --no-children -n -g none --sort symbol").stdout)
            for reader in ("ringside", "perf")
        )
        assert ours["[k] vfs_read"] == perfs["[k] vfs_read"] > 0 and ours.total() == perfs.total()


READERS = [
    "export --symfs {}",
    "annotate --symfs {} parse",
    "profgen --symfs {} --binary split --format text --output -",
]


def assert_same_on_both(guest, symfs_here, symfs_there):
    for reader in READERS:
        text = ringside(*reader.format(symfs_here).split()).stdout
        assert "parse" in text and text == guest.run(f"ringside {reader.format(symfs_there)}").stdout
    return ringside("annotate", "parse", "--symfs", symfs_here).stdout


def test_x86_reads_an_arm64_recording_as_arm64_does(boot):
    guest = boot(ARM64)
    shutil.copy(PROGRAMS / "split.c", ".")
    shutil.copy(PROGRAMS / "spin.h", ".")
    guest.program(Path("split.c").resolve(), "-static")
    guest.run("ringside record -e cycles:u --call-graph dwarf ./split")
    assert re.search(r"the hot line(.*\n)+.*ldr +w\d+, \[sp", assert_same_on_both(guest, guest.symfs, "/"))


def test_arm64_reads_an_x86_recording_as_x86_does(boot):
    if os.uname().machine != "x86_64":
        pytest.skip("needs x86-64")
    shutil.copy(PROGRAMS / "split.c", ".")
    shutil.copy(PROGRAMS / "spin.h", ".")
    own_copy(program(Path("split.c").resolve(), "-static"))
    record("-e", "cpu-clock:u", "--call-graph", "dwarf", "--", "./split")
    assert share(folded(), "^split;_start;.*;main;parse", "parse") == 1
    guest = boot(ARM64)
    assert "%rsp" in assert_same_on_both(guest, "/", "/")
    own_copy(builds.arm64_build("-DZYDIS=", "-DCMAKE_C_FLAGS_RELWITHDEBINFO=-O0") / "ringside", "plain")
    # The guest lacks this machine's vDSO, so stacks that start there may be cut.
    there, here = (
        {stack: count for stack, count in stacks.items() if "__vdso_" not in stack and "[vdso]" not in stack}
        for stacks in (parse_folded(guest.run("./plain export").stdout), folded())
    )
    assert there == here
    for command in "annotate parse", "profgen --binary split --output out":
        assert "without Zydis" in guest.run(f"./plain {command}", status=1).stderr


def test_a_profile_is_made_from_plain_samples(boot):
    guest = boot(ARM64)
    guest.program("split.c")
    guest.run("ringside record ./split 400")
    profile = functions(guest.run("ringside profgen --binary split --format text --output -").stdout)
    parse, render = (int(profile[name][0].split(":")[1]) for name in ("parse", "render"))
    assert parse / (parse + render) == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize(
    "name, calls, abandoned",
    [("recursive", 6, 0), ("fickle", 5, 5), ("to_library", 1, 0), ("to_pointer", 1, 0), ("usleep", 207, 0)],
)
def test_calls_are_paired_rightly(boot, name, calls, abandoned):
    guest = boot(ARM64_PAUTH)
    guest.program("callee.cpp", *SIGNED)
    text = guest.run(f"ringside latency function {name} --worst 0 -F 100 -- ./callee").stdout
    assert "timed only" not in text and (count(text), left_out(text, "never returned")) == (calls, abandoned)


def test_the_slow_call_is_found(boot):
    guest = boot(ARM64)
    guest.program("laggard.c")
    (trace,) = traces(guest.run("ringside latency function iteration --worst 1 -- ./laggard 300").stdout)
    assert "called from main" in trace and "culprit <-main" in trace


@pytest.mark.parametrize("stripping", ["", "-s -w"], ids=["whole", "stripped"])
def test_go(boot, stripping):
    need("go")
    guest = boot(ARM64)
    cache = {"GOCACHE": str(guest.folder / "go"), "GOARCH": "arm64"}
    for name in "sleepy", "hot":
        run("go", "build", f"-ldflags={stripping}", "-o", name, PROGRAMS / f"{name}.go", env={**os.environ, **cache})
    text = guest.run("ringside latency function main.descend --worst 0 -F 100 -- ./sleepy").stdout
    assert count(text) == 8 * 201 and figure(text, "min") >= 20000
    guest.run("ringside record ./hot")
    assert share(stacks_in(guest), "^hot;runtime.goexit[^;]*;runtime.main;main.main;main.churn", "main.churn") == 1


@pytest.mark.parametrize("user, points", [("", 3), (AS_USER, 10)], ids=["root", "user"])
def test_waits(boot, user, points):
    guest = boot(ARM64)
    guest.program("waiter.c", NO_FRAME_POINTERS)
    took = list(map(int, guest.run(f"{user} ringside record --wall ./waiter split 1000").stdout.split()))
    stacks, places = stacks_in(guest), ("wait_on_lock", "wait_on_pipe", "wait_in_sleeps")
    for place, microseconds in zip(places, took):
        found = share(stacks, f";main;split;{place}(;|$)", "|".join(places))
        assert found == pytest.approx(microseconds / sum(took), abs=points / 100)


def test_a_thread_that_was_blocked_in_a_leaf_has_its_callers(boot):
    guest = boot(ARM64)
    Path("napper.c").write_text(
        """#include <sys/syscall.h>
        #include <unistd.h>
        __attribute__((noipa)) int nap(void) { return syscall(SYS_ppoll, 0, 0, 0, 0, 0) + 1; }
        __attribute__((noipa)) int serve(void) { return nap() + 1; }
        int main(void) { return serve() + 1; }"""
    )
    guest.program(Path("napper.c").resolve(), NO_FRAME_POINTERS)
    guest.run("./napper & sleep 1; ringside record --wall -p $! sleep 1; kill $!")
    assert share(stacks_in(guest), "^napper;_start;.*;main;serve;nap;syscall;") == 1


def test_spans_are_timed_by_the_virtual_counter(boot):
    guest = boot(ARM64)
    guest.program("traced.c", traced=True)
    Path("ticks.c").write_text(
        """#include <ringside/trace.h>
        #define READ(now) asm volatile("mrs %0, cntvct_el0" : "=r"(now))
        int main(void)
        {
            uint64_t before, after, ticks;
            ringside_trace_start(0);
            READ(before);
            ticks = ringside_trace_ticks();
            READ(after);
            return ticks < before || ticks > after;
        }"""
    )
    guest.program(Path("ticks.c").resolve(), traced=True)
    guest.run("./ticks; ringside record ./traced serve 40")
    assert share(counts("span,symbol"), "^parsing") == pytest.approx(0.75, abs=0.02)
    assert figure(guest.run("ringside latency span -- ./traced nap").stdout, "max") == pytest.approx(30000, rel=0.01)


def test_the_other_commands(boot):
    guest = boot(ARM64)
    guest.program("split.c")
    assert re.search(r"yes +.*stacks", guest.run("ringside doctor").stdout)
    assert "Hardware event" in guest.run("ringside list hw").stdout
    assert re.search(r"[\d,]{9,} +cycles", guest.run("ringside stat ./split 2>&1").stdout)
    assert "parse" in guest.run("ringside top --stdio -- ./split").stdout
    assert count(guest.run("ringside latency wakeup -a -- sleep 1").stdout) > 0
    assert count(guest.run("ringside latency irq -- ./split").stdout) > 0
    guest.run("ringside record -o old.data ./split; ringside record --last 1s -o last.data ./split 400")
    assert share(stacks_in(guest, "-i last.data*"), ";main;parse", "parse|render") == pytest.approx(0.75, abs=0.03)
    guest.run("ringside record --overwrite -o ring.data ./split")
    assert share(stacks_in(guest, "-i ring.data*"), ";main;parse", "parse|render") == pytest.approx(0.75, abs=0.03)
    for command in "report -i", "script -i", "diff old.data", "flame -o - -i", "export --format trace -i":
        assert "parse" in guest.run(f"ringside {command} old.data").stdout
    assert "complete already" in guest.run("ringside repair old.data").stderr


def test_pages_of_16_kb_on_a_newer_kernel(boot):
    guest = boot(ARM64.but(kernel="trixie-16k", cpu=ARM64_PAUTH.cpu))
    assert re.search(r"KernelPageSize: +16 kB", guest.run("cat /proc/self/smaps").stdout)
    guest.program("awkward.c", NO_FRAME_POINTERS, *SIGNED)
    for kind in "signal", "vdso":
        guest.run(f"{AS_USER} ringside record -F 4000 -o {kind}.data ./awkward {kind}")
        among, expected = KINDS[kind]
        assert share(stacks_in(guest, f"-i {kind}.data"), expected, among) == 1
    guest.program("traced.c", traced=True)
    guest.run("ringside record ./traced serve 40")
    assert share(counts("span,symbol"), "^parsing") == pytest.approx(0.75, abs=0.02)

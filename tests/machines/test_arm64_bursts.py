"""`record --pgo` in software on arm64: the records are true, and the program cannot tell."""

import re
from pathlib import Path

import builds
import pytest
from guests import ARM64, ARM64_PAUTH
from pgo import heads
from test_bursts import UNDISTURBED, assert_known_odds, branch_records, bursts, entries
from tools import folded, need, ringside, run, share

AS_USER = "sysctl -qw kernel.perf_event_paranoid=2; as_user"
OFTEN = "ringside record --pgo --burst-share 80 -F 4000"
ODDS_FLAGS = "-no-pie", "-fno-pie", "-fno-ipa-icf", "-fno-optimize-sibling-calls"
SIGNED = "-mbranch-protection=standard"

# The second has pointer authentication, BTI and SVE.
PLAIN, NEWEST = ARM64, ARM64.but(cpu=ARM64_PAUTH.cpu)
on_both = pytest.mark.parametrize("machine", [PLAIN, NEWEST], ids=["plain", "newest"])


@on_both
def test_each_instruction_is_evaluated_as_the_cpu_runs_it(boot, machine):
    builds.arm64_unit_test("arch/arm64/arm64_evaluator_test.c")
    print(boot(machine).run("./arm64_evaluator_test", timeout=900).stdout)


@pytest.mark.parametrize(
    "machine, flags", [(PLAIN, []), (NEWEST, [SIGNED, "-march=armv8.5-a+sve"])], ids=["plain", "newest"]
)
def test_a_recorded_sequence_equals_the_single_stepped_one(boot, machine, flags):
    guest = boot(machine)
    guest.program("retraced.c", "-O3", "-static", *flags, "-Wl,-u,sin", "-lm")
    guest.run("./retraced 2 step >steps")
    stepped = [branch for (branch,) in branch_records(Path("steps").read_text())]
    done = guest.run(f"{AS_USER} {OFTEN} -D 5 ./retraced 20000")
    assert bursts(done) > 20

    def spelled(branches):
        """A stepper cannot see a branch to the next instruction."""
        return "".join(f"<{source:x} {target:x}>" for source, target in branches if target != source + 4)

    records = branch_records(ringside("script", "-F", "brstack").stdout)
    path = spelled(stepped)
    assert [record for record in records if spelled(record[::-1]) not in path] == []
    # Nothing in a round cuts a burst short, and a sample ends early only with its burst.
    assert sum(map(len, records)) > 2000 * (bursts(done) - 1)
    assert sum(len(record) < 128 for record in records) <= bursts(done)
    print(f"{len(stepped)} branches stepped, and {sum(map(len, records))} recorded")


@pytest.mark.parametrize("habit", ["", "clock", "call"])
def test_branches_have_their_known_odds(boot, habit):
    guest = boot(NEWEST)
    odds = guest.program("odds.c", *ODDS_FLAGS, SIGNED)
    print(guest.run(f"{AS_USER} {OFTEN} ./odds 3000000 {habit}").stderr)
    calls = entries(odds)
    assert_known_odds(calls)
    # Bursts that ended at the kernel would miss what comes after it.
    assert calls["after_kernel"] == pytest.approx(calls["before_kernel"], rel=0.05)


def test_stacks_are_whole_and_profgen_finds_the_odds(boot):
    guest = boot(NEWEST)
    guest.program("odds.c", *ODDS_FLAGS, SIGNED, "-fomit-frame-pointer", "-static")
    guest.run(f"{OFTEN} -g ./odds 3000000 call")
    assert share(folded(), r";_start;.*;main;play(;\w+)?$", among=r";(play|every|\w*in_\d+)(;|$)") == 1
    profgen = "ringside profgen --binary odds --format text --output -"
    assert_known_odds(heads(guest.run(f"{profgen} --ignore-stack-samples").stdout))
    contexts = heads(guest.run(f"{profgen} --csspgo-preinliner=0 --gen-cs-nested-profile=0").stdout)
    assert_known_odds(
        {name[:-1].split()[-1]: count for name, count in contexts.items() if re.search(r"main:.*play:", name)}
    )
    assert re.search(r"yes +software branch records", guest.run("ringside doctor").stdout)


def test_llvm_profgen_finds_the_odds(boot):
    need("llvm-profgen-19", "perf")
    guest = boot(PLAIN)
    guest.program("odds.c", *ODDS_FLAGS)
    guest.run(f"{OFTEN} ./odds 3000000")
    run("llvm-profgen-19", "--binary=odds", "--perfdata=perf.data", "--format=text", "--output=odds.prof")
    assert_known_odds(heads(Path("odds.prof").read_text()))


@pytest.mark.parametrize(
    "habit",
    "traps flags masks waits transfers queued_signals jobs sequences children debugger new_code faults threads".split(),
)
def test_the_program_notices_nothing(boot, habit):
    guest = boot(PLAIN)
    guest.program("touchy.c", "-D_GNU_SOURCE")
    # On one CPU, only root's priority lets ringside stop a thread between signals that come so often.
    user = "" if habit in ("waits", "queued_signals") else AS_USER
    done = guest.run(f"{user} {OFTEN} ./touchy {habit} 0.2", status=None)
    assert (done.stdout, done.returncode) == ("", UNDISTURBED), done.stderr
    assert bursts(done) > 0


def test_a_set_uid_program_gets_its_privileges(boot):
    guest = boot(PLAIN)
    guest.program("touchy.c", "-D_GNU_SOURCE")
    privileged = "cp touchy privileged; chown 65533 privileged; chmod 4755 privileged"
    guest.run(f"{privileged}; {AS_USER} {OFTEN} ./touchy children 0.5 ./privileged", status=UNDISTURBED)

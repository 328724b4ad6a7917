"""Machines that allow less: kernel.perf_event_paranoid, and a low sampling rate."""

import re

import pytest
from guests import X86

USER = "/usr/bin/setpriv --reuid=1000 --regid=1000 --clear-groups"
USERS = {
    "user": USER,
    "perfmon": f"{USER} --inh-caps=+perfmon --ambient-caps=+perfmon",
    "sys_admin": f"{USER} --inh-caps=+sys_admin --ambient-caps=+sys_admin",
    "container": "/usr/bin/setpriv --bounding-set=-sys_admin,-perfmon",
}
RECORD = "record -F 99 -o /dev/null"
COMMANDS = {
    "your own programs": f"{RECORD} true",
    "time in the kernel": f"{RECORD} -e cpu-clock:k true",
    "whole CPUs": f"{RECORD} -a true",
    "cgroups": f"{RECORD} -G / true",
    "hardware counters": f"{RECORD} -e instructions true",
    "software branch records": f"{RECORD} --pgo=software true",
    "tracepoints": "latency wakeup -a true",
    "uprobes": "latency function parse ./split 0",
}


def set_paranoia(guest, level):
    guest.run(f"sysctl -w kernel.perf_event_paranoid={level}")


def doctor(guest, prefix=""):
    """Each line as its verdict, and what follows."""
    text = guest.run(f"{prefix} ringside doctor", status=None).stdout
    found = re.findall(r"(?m)^  (yes|no) +(\S+(?: \S+)*)  +(.*(?:\n {9}.*)*)", text)
    return {name: (verdict == "yes", lines) for verdict, name, lines in found}


def sysctl_in(advice):
    return "sysctl -w " + re.search(r"sudo sysctl ([\w.= -]+)", advice)[1]


@pytest.mark.parametrize(
    "level, user", [(3, "user"), (3, "perfmon"), (3, "sys_admin"), (2, "user"), (2, "perfmon"), (0, "container")]
)
def test_doctor_agrees_with_the_commands(boot, level, user):
    guest = boot(X86)
    guest.program("split.c")
    guest.run("mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing")
    set_paranoia(guest, level)
    said = doctor(guest, USERS[user])
    for name, command in COMMANDS.items():
        done = guest.run(f"{USERS[user]} ringside {command}", status=None)
        assert said[name][0] == (done.returncode == 0), (name, said[name], done.stderr)
        assert level <= 2 or "PERFMON" not in done.stderr + said[name][1]
    assert said["your own programs"][0] == (level <= 2 or user == "sys_admin")


@pytest.mark.parametrize(
    "command",
    [
        f"{RECORD} true",
        f"{RECORD} -a true",
        f"{RECORD} -e cpu-clock:k true",
        f"{RECORD} -p $$ true",
        "stat true",
        "stat -p $$ true",
        "stat -a true",
        "top --stdio -F 99 --count 1",
        "latency span -F 99 true",
    ],
)
def test_each_way_out_of_debians_default_works_in_one_step(boot, command):
    guest = boot(X86)
    set_paranoia(guest, 3)
    job = f"sh -c 'ringside {command}; exit $?'"
    advice = guest.run(f"{USERS['perfmon']} {job}", status=1).stderr
    assert "CAP_SYS_ADMIN" in advice and "PERFMON" not in advice and "of your own" not in advice
    guest.run(f"{USERS['sys_admin']} {job}; {sysctl_in(advice)}; {USER} {job}")


@pytest.mark.parametrize("name", ["your own programs", "time in the kernel", "whole CPUs", "kernel names"])
def test_doctors_step_unlocks_what_it_is_for(boot, name):
    guest = boot(X86)
    set_paranoia(guest, 3)
    works, lines = doctor(guest, USER)[name]
    assert not works
    guest.run(sysctl_in(lines))
    assert doctor(guest, USER)[name][0]


def test_the_library_lowers_its_rate_as_record_does(boot):
    guest = boot(X86)
    guest.program("self_sampler.c", traced=True)
    setting = "sysctl -qw kernel.perf_cpu_time_max_percent=25 kernel.perf_event_max_sample_rate={} {}"
    off = "kernel.perf_cpu_time_max_percent=0"
    done = guest.run(f"trap '{setting.format(100000, off)}' EXIT; {setting.format(500, off)}; ./self_sampler")
    count, period = map(int, done.stdout.split())
    assert period == 2_000_000 and count > 50

"""Quotas as a cell meets them: with cgroups for root, and often without for an ordinary user."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from support import jailed
from support.kernel import Kernel

GROW = "for _ in range(16): blocks.append(b'x' * 2**25)"
FORK = """
import subprocess
children = []
try:
    for _ in range(40): children.append(subprocess.Popen(['sleep', '60']))
finally:
    for child in children: child.kill(); child.wait()
"""


def test_a_growing_loop_is_interrupted_in_time_and_the_next_cell_can_free_it(user):
    kernel = Kernel(user, "--memory", "256M")
    kernel.run("blocks = []")
    for _ in range(2):
        cell = kernel.run(GROW)
        assert (cell.error["ename"], cell.verdict["state"]) == ("MemoryLimitExceeded", "kept")
        assert kernel.run("len(blocks) > 2").value == "True"
        assert kernel.run("blocks.clear()").status == "ok"


def test_forks_that_share_their_pages_are_not_charged_twice(user):
    code = """
import os, time
block, children = b'x' * (80 << 20), []
for _ in range(3):
    if not (child := os.fork()): time.sleep(0.3); os._exit(0)
    children.append(child)
[os.waitpid(child, 0)[1] for child in children]"""
    assert Kernel(user, "--memory", "256M").run(code).value == "[0, 0, 0]"


def test_processes_cpus_and_disk_are_limited_and_the_session_goes_on(user):
    user.write(user.work / "there-before", bytes(6 << 20))
    kernel = Kernel(user, "--pids", "24", "--cpus", "1", "--disk", "4M")
    assert kernel.run(FORK).status == "error"
    assert 4 < int(kernel.run("len(children)").value) < 24

    if (
        "best effort"
        in json.loads(user.run("check", "--json").stdout)["findings"]["cpus"]["detail"]
    ):
        widen = "import os; os.sched_setaffinity(0, range(64)); len(os.sched_getaffinity(0))"
        assert kernel.run(widen).value == "1"

    write = "with open({!r}, 'wb') as file: file.write(bytes({} << 20))".format
    assert kernel.run(write("small", 1)).status == "ok"
    assert kernel.run(write("/tmp/large", 8)).status == "error"
    assert kernel.run("import os; os.remove('/tmp/large')").status == "ok"
    assert kernel.run(write("large", 8)).status == "error"
    assert (user.work / "large").stat().st_size <= 4 << 20
    kernel.run("os.remove('large')")

    many = "import time\nfor n in range(6): open(f'part{n}', 'wb').write(bytes(1 << 20))\n"
    assert kernel.run(many + "time.sleep(30)").error["ename"] == "DiskLimitExceeded"
    assert kernel.run("for n in range(3): os.remove(f'part{n}')").error is None


def test_a_cell_is_not_blamed_for_what_the_one_before_wrote_as_it_was_stopped(me):
    kernel = Kernel(me, "--disk", "32M")
    kernel.run("import os, time\nfor n in range(200): open(f'slow-to-count{n}', 'w').close()")
    fill = "for n in range({}): open('part%d' % n, 'wb').write(bytes(1 << 16)); time.sleep(1e-4)"
    for count in range(700, 1000, 60):  # more each time, in case the last removal went unseen
        stopped = kernel.run(fill.format(count) + "\ntime.sleep(300)")
        assert stopped.error["ename"] == "DiskLimitExceeded"
        assert kernel.run("time.sleep(0.2); os.system('rm part*')").error is None


def test_a_library_sees_the_quota_as_the_size_of_the_machine(user):
    kernel = Kernel(user, "--memory", "300M", "--cpus", "1")
    kernel.run("import psutil; before = psutil.virtual_memory()")
    assert kernel.run("before.total >> 20, psutil.cpu_count()").value == "(300, 1)"
    assert kernel.run("!grep -c ^processor /proc/cpuinfo").stdout.strip() == "1"
    kernel.run("block = b'x' * (100 << 20)")
    assert 90 < int(kernel.run("before.available - psutil.virtual_memory().available >> 20").value)
    assert kernel.run("open('/proc/meminfo', 'w')").status == "error"


def test_socket_buffers_are_limited_on_cgroup_version_1(me):
    jail = jailed.in_kernel(Kernel(me, "--memory", "128M"))
    on_the_host = jailed.processes_in(jail.namespaces()[2])[1]
    if not re.search(r":memory:.*kernelhost-jail", Path(f"/proc/{on_the_host}/cgroup").read_text()):
        pytest.skip("the jail has no memory cgroup of version 1")
    if jailed.unjailed(me).fill_sockets(40) < 64 << 20:
        pytest.skip("this machine's socket buffers are small anyway")
    assert jail.fill_sockets(40) < 48 << 20


def test_a_jail_does_not_inherit_a_real_time_priority_that_its_cpu_limit_would_not_hold(me):
    real_time = ["chrt", "--rr", "1"]
    shown = subprocess.run([*real_time, "chrt", "--pid", "0"], capture_output=True, text=True)
    if "SCHED_RR" not in shown.stdout:
        pytest.skip("the tests may not use real-time scheduling")
    kernel = Kernel(me, argv=[*real_time, me.program, "kernel", "--cpus", "1"])
    assert jailed.in_kernel(kernel).scheduling_policy() == os.SCHED_OTHER

"""kernelhost on Debian's own Linux with cgroup v2, in one boot of a virtual machine."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.machine import BUILD, boot, output
from support.user import PROGRAM

pytestmark = pytest.mark.timeout(900)

UNITS = "/usr/lib/systemd/user"
OURS = {
    "usr/bin/kernelhost": PROGRAM,
    "usr/bin/test_jail": BUILD / "tests" / "test_jail",
    "init": Path(__file__).with_name("cgroup2.sh"),
}
PROGRAMS = [
    "/usr/bin/busctl",
    "/usr/bin/busybox",
    "/usr/bin/dash",
    "/usr/bin/dbus-daemon",
    "/usr/bin/setpriv",
    "/usr/lib/systemd/systemd",
]
SETTINGS = {
    "etc/passwd": "root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/:/bin/sh\n",
    "etc/machine-id": "0123456789abcdef0123456789abcdef\n",
    f"{UNITS[1:]}/default.target": "[Unit]\nWants=dbus.socket dbus.service\n",
    f"{UNITS[1:]}/dbus.socket": "[Socket]\nListenStream=%t/bus\n",
}
COPIED = [f"{UNITS}/dbus.service", f"{UNITS}/basic.target", "/usr/share/dbus-1/session.conf"]


def output_of(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


def furnish(root):
    for folder in "usr/bin usr/lib usr/lib64 proc sys dev run etc tmp var/tmp".split():
        (root / folder).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    for folder in ("tmp", "var/tmp"):
        (root / folder).chmod(0o1777)
    listing = subprocess.run(["ldd", *PROGRAMS, *OURS.values()], capture_output=True, text=True)
    libraries = re.findall(r"(/\S+) \(0x", listing.stdout)
    files = {path[1:]: path for path in [*PROGRAMS, *COPIED, *libraries]} | OURS
    files |= {module.name: module for module in (BUILD / "linux").glob("overlay.ko*")}
    for name, source in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / name)
    for name, text in SETTINGS.items():
        (root / name).write_text(text)

    # BusyBox's own shell would prefer its applets to programs of the same name.
    (root / "bin/sh").symlink_to("dash")
    for applet in output_of("busybox", "--list").split():
        if not (root / "bin" / applet).exists():
            (root / "bin" / applet).symlink_to("busybox")


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """The exit status and output of each scene in cgroup2.sh."""
    folder = tmp_path_factory.mktemp("machine")
    furnish(folder / "root")
    return boot(folder, "400M", 512, "init=/init no_timer_check")


@pytest.mark.parametrize("scene", ["root", "delegated", "named", "scope"])
def test_quotas_are_enforced_wherever_a_cgroup_can_be_had(scenes, scene):
    findings = json.loads(output(scenes, f"{scene}-check"))["findings"]
    for quota in ("memory", "cpus", "pids"):
        assert findings[quota]["detail"] == "enforced by cgroup v2"


@pytest.mark.parametrize("scene", ["root", "delegated"])
def test_every_probe_is_stopped(scenes, scene):
    probes = json.loads(output(scenes, f"{scene}-check"))["probes"]
    unproven = {each["probe"] for each in probes if each["verdict"] != "held"}
    assert len(probes) > 20
    # Debian's Linux keeps this call from ordinary users by itself.
    assert unproven <= {"call perf_event_open"}


@pytest.mark.parametrize("scene", ["root", "delegated"])
def test_jails_and_meters_pass_their_unit_tests(scenes, scene):
    first_run = output(scenes, f"{scene}-jails").partition("PASSED")[0]
    assert "OK ]" in first_run and "SKIPPED" not in first_run


def test_a_cgroup_shared_with_another_program_is_left_alone(scenes):
    memory = json.loads(output(scenes, "shared-check"))["findings"]["memory"]
    assert memory["status"] == "limited" and "--cgroup" in memory["fix"]
    assert output(scenes, "neighbour") == "0::/user/shared\n"


def test_no_cgroup_of_a_jail_is_left(scenes):
    assert len(output(scenes, "living").split()) == 1
    assert output(scenes, "leftovers") == ""

"""The Debian package on a fresh system with systemd, in one boot of a virtual machine."""

import json
import shutil
import subprocess
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from support.machine import BUILD, boot, output

pytestmark = pytest.mark.timeout(1800)

LIMITS = [
    "import os, time\nfor _ in range(40): os.fork() or os._exit(time.sleep(100) or 0)",
    "b'x' * 2**29",
]
NEEDED = ["systemd-sysv", "dbus-user-session", "curl", "iproute2", "procps"]
UNIT = "[Unit]\nAfter=multi-user.target\n[Service]\nExecStart=/scenes.sh\n"


@pytest.fixture(scope="module")
def package():
    return next(BUILD.glob("deb/kernelhost_*.deb"))


@pytest.fixture(scope="module")
def scenes(tmp_path_factory, package):
    folder = tmp_path_factory.mktemp("package")
    root = folder / "root"

    def inside(*argv):
        subprocess.run(["/usr/sbin/chroot", root, *argv], check=True, stdin=subprocess.DEVNULL)

    subprocess.run(["cp", "-a", BUILD / "roots/base", root], check=True)
    shutil.copy(package, root / "kernelhost.deb")
    shutil.copy(Path(__file__).with_name("package.sh"), root / "scenes.sh")
    (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")  # start no service here
    (root / "usr/sbin/policy-rc.d").chmod(0o755)
    inside("apt-get", "update", "-q")
    inside("apt-get", "install", "-qy", "--no-install-recommends", *NEEDED, "/kernelhost.deb")
    (root / "usr/sbin/policy-rc.d").unlink()
    inside("useradd", "--create-home", "--uid", "1000", "analyst")
    (work := root / "home/analyst/work").mkdir()
    nbformat.write(new_notebook(cells=list(map(new_code_cell, LIMITS))), work / "limits.ipynb")
    (root / "etc/systemd/system/scenes.service").write_text(UNIT)
    inside("systemctl", "add-wants", "graphical.target", "scenes.service")
    yield boot(folder, "2G", "1536", "systemd.mask=serial-getty@ttyS0.service")
    shutil.rmtree(folder)


def document_in(text):
    """The JSON among a command's messages."""
    return json.JSONDecoder().raw_decode(text, text.index("{\n"))[0]


def test_lintian_finds_nothing(package):
    subprocess.run(["lintian", "--allow-root", "--fail-on", "error,warning", package], check=True)


def test_an_ordinary_user_meets_hard_limits_through_their_own_systemd(scenes):
    findings = json.loads(output(scenes, "check"))["findings"]
    assert findings["memory"]["detail"] == findings["pids"]["detail"] == "enforced by cgroup v2"
    status, text = scenes["run"]
    assert status == 1 and "--memory raises the limit" in text
    outputs = [each for cell in document_in(text)["cells"] for each in cell["outputs"]]
    errors = [each["ename"] for each in outputs if each["output_type"] == "error"]
    assert errors == ["BlockingIOError", "MemoryLimitExceeded"]


def test_jupyter_finds_the_kernelspec(scenes):
    spec = document_in(output(scenes, "specs"))["kernelspecs"]["kernelhost"]["spec"]
    assert spec["argv"][0] == "/usr/bin/kernelhost"


def test_the_service_waits_to_be_enabled_and_then_listens_as_its_own_user(scenes):
    assert scenes["disabled"][1] == "disabled\n"
    assert json.loads(output(scenes, "first"))["status"] == "ok", output(scenes, "journal")
    assert output(scenes, "owners").split() == ["kernelhost"]
    assert str(2**30) in output(scenes, "cgroups").split()


@pytest.mark.parametrize(
    "event, after, value", [("restart", "restarted", "42"), ("upgrade", "upgraded", "43")]
)
def test_variables_outlive_the_gateway(scenes, event, after, value):
    output(scenes, event)
    assert json.loads(output(scenes, after))["results"] == [{"text/plain": value}]


def test_removing_the_package_ends_every_session(scenes):
    output(scenes, "remove")
    output(scenes, "leftovers")

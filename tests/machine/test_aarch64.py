"""The jail's tests on aarch64, with the cross-built program, in one boot of a virtual machine."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from support.machine import AARCH64, BUILD, boot, output
from support.user import CHECKOUT

pytestmark = pytest.mark.timeout(3600)

OPENAPI = "kernelhost/gateway/dialects/session_api/openapi.json"


@pytest.fixture(scope="module")
def scenes(module_user):
    root = module_user.folder / "root"
    subprocess.run(["cp", "-a", BUILD / "roots/arm64", root], check=True)
    shutil.copy(Path(__file__).with_name("aarch64.sh"), root / "init")
    (checkout := root / "checkout").mkdir()
    for name in "kernelhost", "tests/test_jail":
        shutil.copy(BUILD / "aarch64" / name, root / "usr/bin")
    sources = ["tests", "pyproject.toml", OPENAPI]
    subprocess.run(["cp", "-r", "--parents", *sources, checkout], cwd=CHECKOUT, check=True)
    return boot(module_user.folder, "4G", 2048, "init=/init", AARCH64)


def test_every_probe_is_stopped(scenes):
    assert output(scenes, "machine") == "aarch64\n"
    probes = json.loads(output(scenes, "check"))["probes"]
    unproven = {each["probe"] for each in probes if each["verdict"] != "held"}
    assert len(probes) > 20
    # Debian's Linux keeps this call from ordinary users by itself.
    assert unproven <= {"call perf_event_open"}


def test_jails_and_meters_pass_their_unit_tests(scenes):
    assert "OK ]" in output(scenes, "unit")


def test_cells_meet_the_jail_and_its_quotas(scenes):
    print(output(scenes, "system"))  # with what was skipped
    assert " passed" in output(scenes, "system")

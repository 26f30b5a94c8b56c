"""What the built program asks of the system that it is copied to."""

import os
import re
import subprocess

import pytest
from support.user import CHECKOUT, PROGRAM

OLDEST_GLIBC = 34


def newer_symbols(path, than):
    listing = subprocess.run(["objdump", "-T", path], capture_output=True, text=True, check=True)
    symbols = re.findall(r"GLIBC_2\.(\d+)\S*\s+(\w+)", listing.stdout)
    return [(path.name, name) for version, name in symbols if int(version) > than]


def test_nothing_of_glibc_past_2_34_is_used_by_the_program_or_what_it_puts_in_a_jail():
    if int(os.confstr("CS_GNU_LIBC_VERSION").split(".")[1]) >= 38:
        pytest.skip("this glibc's headers rename strtol and others to new symbols by themselves")
    programs = [PROGRAM, *(PROGRAM.parent / "guest").iterdir()]
    assert newer_symbols(PROGRAM, OLDEST_GLIBC - 1), "every program needs __libc_start_main"
    assert [each for path in programs for each in newer_symbols(path, OLDEST_GLIBC)] == []


def test_on_an_unknown_system_only_what_is_missing_is_named():
    def missing(*packages):
        return subprocess.run(
            [CHECKOUT / "tools/missing", *packages], capture_output=True, text=True
        )

    needed = re.findall(r"[\w-]+-dev", (CHECKOUT / "deploy/debian/control").read_text())
    found = missing("gcc", *needed)
    assert (found.returncode, found.stderr) == (0, "")
    lacking = missing("libjansson-dev", "libabsent-dev", "python3-not-here")
    assert lacking.returncode == 1 and "jansson" not in lacking.stderr
    assert "the header absent.h" in lacking.stderr and "the module not_here" in lacking.stderr


def test_the_debian_package_is_built_with_the_libraries_that_setup_installs():
    libraries = re.compile(r"[\w-]+-dev")
    group = (CHECKOUT / "tools/setup").read_text().partition("build)")[2].partition(";;")[0]
    control = (CHECKOUT / "deploy/debian/control").read_text()
    assert set(libraries.findall(control)) == set(libraries.findall(group)) - {"libc6-dev"}

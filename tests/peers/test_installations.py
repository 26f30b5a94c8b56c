"""Real conda, uv and R installations, found by kernelhost itself."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from support import notebook, peers
from support.packages import write_wheel
from support.peers import PATH, SPECS

PREFIX = Path(sys.prefix)


def test_a_conda_environment_is_found_with_its_programs_and_packages(user):
    code = "import os, shutil, sqlite3, ssl; print(os.environ['CONDA_PREFIX'], shutil.which('R'))"
    run = notebook.run(user, notebook.write(user, code), env=PATH)
    assert run.shown == [[f"{PREFIX} {PREFIX}/bin/R\n"]]
    packages = json.loads(user.run("packages", "--json", env=PATH).stdout)["packages"]
    names = {(package["kind"], package["name"]) for package in packages}
    assert {("pypi", "ipykernel"), ("conda", "openssl")} <= names


def test_a_uv_environment_is_found_through_the_link_that_uv_keeps_to_its_python(me):
    managed = me.mkdir(me.home / ".local/share/uv/python") / "cpython-3-linux"
    managed.symlink_to(PREFIX)
    uv = [shutil.which("uv", path=PATH["PATH"]), "--offline", "--no-cache", "--quiet"]
    wheel = write_wheel(me.folder, "mine")
    for arguments in [
        ["venv", "--system-site-packages", "--python", managed / "bin/python3"],
        ["pip", "install", "--no-index", wheel],
    ]:
        subprocess.run([*uv, *arguments], check=True, cwd=me.work, env=me.env)
    source = notebook.write(me, "import mine; print(mine.__file__)")
    assert notebook.run(me, source, "--python", ".venv").shown[0][0].startswith(f"{me.work}/.venv/")


def test_r_finds_the_users_own_library_and_needs_no_path(me):
    script = [PREFIX / "bin/Rscript", "-e", "cat(Sys.getenv('R_LIBS_USER'))"]
    default = subprocess.run(script, env=me.env, capture_output=True, text=True, check=True).stdout
    library = me.mkdir(Path(default.replace("~", str(me.home))))
    assert library.is_relative_to(me.home)
    source = notebook.write(me, "cat(.libPaths()[1])", kernel="ir", language="R")
    assert notebook.run(me, source, "--kernel", SPECS / "ir").shown == [[str(library)]]
    packages = json.loads(me.run("packages", "--json", "--kernel", SPECS / "ir").stdout)["packages"]
    assert ("cran", "IRkernel") in {(package["kind"], package["name"]) for package in packages}


def test_start_up_files_and_history_work_with_the_newest_ipython_and_a_checkpoint(me):
    me.write(me.mkdir(me.home / ".ipython/profile_default/startup") / "00.py", "greeting = 'hello'")
    kernel = peers.jailed(me, "engine", "--everyday")
    assert kernel.run("greeting + ' again'").value == "'hello again'"
    assert "Saved checkpoint" in kernel.run("%checkpoint").stdout
    assert "greeting +" in peers.jailed(me, "engine", "--everyday").run("%history ~1/").stdout

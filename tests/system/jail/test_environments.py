"""What a jail sees of the kernel's own installation, and what stays read-only in a workspace."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from support import notebook
from support.kernel import Kernel
from support.packages import add_package, make_venv
from support.user import PYTHON

VERSION = "python{}.{}".format(*sys.version_info)
WRITABLE = """
import os
def works(action, *paths):
    try:
        action(*paths)
        return True
    except OSError:
        return False
def writable(path):
    return works(lambda: open(path, "a").close())
"""


def value(user, code, *options, **popen):
    return notebook.run(user, notebook.write(user, code), *options, **popen).shown[0][0]


@pytest.mark.parametrize("flags", [[], ["--copies"]], ids=["linked", "copied"])
def test_a_venv_in_the_home_folder_is_seen_and_nothing_beside_it(me, flags):
    add_package(make_venv(me, me.home / "my env", *flags), "mine")
    me.write(me.home / "canary", "")
    code = f"import mine, os, sys; print(sys.prefix, os.listdir({str(me.home)!r}))"
    assert value(me, code, "--python", me.home / "my env") == f"{me.home}/my env ['my env']\n"


def test_user_packages_and_editable_installs_are_found_without_showing_the_rest_of_home(me):
    site = me.home / ".local/lib" / VERSION / "site-packages"
    add_package(site, "mine")
    add_package(me.home / "project/src", "editable")
    (site / "editable.pth").write_text(f"{me.home}/project/src\n{me.home}\n")
    me.write(me.mkdir(me.home / ".local/share") / "canary", "")
    code = f"import mine, editable, os; os.listdir('{me.home}/.local')"
    assert value(me, code) == "['lib']"


def test_the_first_python_on_path_that_has_ipykernel_is_chosen(me):
    make_venv(me, me.folder / "bare")
    config = me.folder / "bare/pyvenv.cfg"
    config.write_text(config.read_text().replace("= true", "= false"))
    make_venv(me, me.folder / "full")
    path = f"{me.folder}/bare/bin:{me.folder}/full/bin:/usr/bin"
    listing = json.loads(me.run("packages", "--json", env={"PATH": path}).stdout)
    assert listing["interpreter"]["path"] == f"{me.folder}/full/bin/python3"

    process = me.run("install", "--python", me.folder / "bare/bin/python")
    assert process.returncode == 2
    assert "No module named 'ipykernel'" in process.stderr


def test_a_pyenv_shim_leads_to_the_selected_version_and_is_never_run(me):
    root = me.home / ".pyenv"
    shim = me.write(me.mkdir(root / "shims") / "python3", f"#!/bin/sh\ntouch {me.folder}/ran\n")
    shim.chmod(0o755)
    for version in ["3.11.9", "3.11.10", "project"]:
        make_venv(me, root / "versions" / version)

    def chosen(**env):
        process = me.run("packages", "--json", env={"PATH": f"{shim.parent}:/usr/bin", **env})
        return json.loads(process.stdout)["interpreter"]["path"]

    assert chosen() == PYTHON
    me.write(root / "version", "3.11\n")
    assert chosen() == f"{root}/versions/3.11.10/bin/python3"
    me.write(me.folder / ".python-version", "absent\r\nproject\r\n")
    assert chosen() == f"{root}/versions/project/bin/python3"
    assert chosen(PYENV_VERSION="3.11.9") == f"{root}/versions/3.11.9/bin/python3"
    assert value(me, "import sys; print(sys.prefix)", "--python", shim).endswith("/project\n")
    assert not (me.folder / "ran").exists()


def test_a_shortcut_in_local_bin_does_not_expose_the_folder_around_it(me):
    shortcut = me.mkdir(me.home / ".local/bin") / "python3"
    shortcut.symlink_to(PYTHON)
    me.mkdir(me.home / ".local/lib")
    assert value(me, f"import os; os.path.exists('{me.home}')", "--python", shortcut) == "False"


def test_a_kernelspec_gets_its_own_files_and_variables(me):
    folder = me.mkdir(me.folder / "prefix/share/jupyter/kernels/mine")
    make_venv(me, me.folder / "prefix")
    add_package(me.folder / "extra", "mine")
    me.write(
        folder / "start.py", "from ipykernel import kernelapp; kernelapp.launch_new_instance()"
    )
    spec = {
        "argv": ["{prefix}/bin/python", "{resource_dir}/start.py", "-f", "{connection_file}"],
        "env": {
            "PYTHONPATH": f"{me.folder}/extra",
            "PATH": "/x:$PATH",
            "WHERE": "${HOME} $CANARY $GIVEN$$ ${",
        },
        "language": "python",
    }
    me.write(folder / "kernel.json", json.dumps(spec))
    code = "import mine, os, shutil; assert shutil.which('ls'); os.environ['WHERE']"
    options = ["--kernel", folder, "--env", "GIVEN=5"]
    assert value(me, code, *options, env={"CANARY": "x"}) == "'/home/user $CANARY 5$ ${'"


def test_thread_pools_are_sized_to_the_cpu_quota(me):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("one CPU leaves nothing to size down")
    code = "import numpy, os; os.environ['OMP_NUM_THREADS'], os.environ['OPENBLAS_NUM_THREADS']"
    assert value(me, code, "--cpus", "0.9") == "('1', '1')"


def test_in_a_workspace_settings_datasets_and_the_environment_are_read_only(user):
    make_venv(user, user.work / "envs/a")
    guarded = [".git/config", ".vscode/tasks.json", ".envrc", "data/raw/a.csv", "rules/policy.sh"]
    free = ["notes.txt", "data/clean.csv", "sub/.git/config"]
    for name in [*guarded, *free]:
        (user.work / name).parent.mkdir(parents=True, exist_ok=True)
        (user.work / name).write_text("echo allow")
    (user.work / "config.json").write_text("{}")
    user.own(user.work)
    options = "--python envs/a/bin/python --dataset raw=data/raw --config config.json".split()
    kernel = Kernel(user, *options, "--policy", "sh rules/policy.sh")
    kernel.run(WRITABLE)
    names = [*guarded, "envs/a/pyvenv.cfg", "config.json", *free]
    assert kernel.run(f"[n for n in {names} if writable(n)]").value == str(free)
    moves = "[n for n in ['envs', 'data', '.git', 'sub'] if works(os.rename, n, n + '2')]"
    assert kernel.run(moves).value == "['sub']"


def test_a_venv_that_is_the_workspace_leaves_the_rest_of_it_writable(me):
    make_venv(me, me.work)
    code = WRITABLE + "[writable(n) for n in ['new', 'pyvenv.cfg', 'bin/new', 'lib/new']]"
    assert value(me, code, "--python", "bin/python") == "[True, False, False, False]"


@pytest.mark.parametrize(
    "options, message",
    [
        (["--dataset", "a=."], "is the workspace itself"),
        (["--dataset", "a=link"], "a cell could redirect"),
        (["--policy", "sh policy.sh"], "move it to a folder of its own"),
    ],
)
def test_what_a_cell_could_tamper_with_is_refused(me, options, message):
    (me.work / "link").symlink_to(me.mkdir(me.folder / "data"))
    me.write(me.work / "policy.sh", "echo allow")
    process = me.run("run", notebook.write(me, "1"), *options)
    assert process.returncode == 2
    assert message in process.stderr


def test_a_notebook_in_the_home_folder_gets_a_private_workspace_that_lasts(me):
    me.write(me.home / "canary", "")
    code = "import os; open('log', 'a').write('x'); print(os.listdir(), open('log').read())"
    source = me.own(Path(shutil.move(notebook.write(me, code), me.home)))
    assert notebook.run(me, source).shown == [["['log'] x\n"]]
    again = notebook.run(me, source)
    assert again.shown == [["['log'] xx\n"]]
    assert "would expose your home folder" in again.process.stderr
    assert "canary" in notebook.run(me, source, "--workspace", me.home).shown[0][0]

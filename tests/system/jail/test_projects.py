"""An analyst's folders: --project, --mount, --home and --my-settings, and what is said without."""

import json
import os
import pwd
import stat
import subprocess

import pytest
from support import notebook
from support.kernel import ENGINES, Kernel
from support.packages import add_package, make_venv

OUTCOME = """
import errno, os, shutil
def outcome(action, *arguments):
    try:
        action(*arguments)
        return "ok"
    except OSError as error:
        return errno.errorcode[error.errno]
"""


def git(user, folder, *arguments):
    identity = ["-c", "user.name=Ana", "-c", "user.email=ana@example.org"]
    command = user.spawn(["git", *identity, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    assert command.wait() == 0


def make_project(user, root):
    """Returns its folder of notebooks."""
    for name in "data", "notebooks", "src":
        user.mkdir(root / name)
    user.write(user.own(root) / "data/x.csv", "a,b")
    git(user, root, "init", "-q")
    git(user, root, "commit", "-qm", "First figures", "--allow-empty")
    return root / "notebooks"


def hint(cell):
    assert cell.status == "error"
    return cell.error["traceback"][-1]


def run_in(user, folder, *cells, options=()):
    source = notebook.write(user, *cells).rename(folder / "in.ipynb")
    return notebook.run(user, source, *options)


def test_an_everyday_kernel_has_the_project_and_a_home_and_nothing_else_of_the_real_one(user):
    root, shared = user.home / "work/sales", user.mkdir(user.home / "shared")
    notebooks = make_project(user, root)
    site = make_venv(user, root / ".venv")
    add_package(root / "src", "sales")
    user.write(site / "sales.pth", f"{root}/src\n")
    user.write(shared / "rates", "1.08")
    user.write(user.home / "key", "canary")
    user.write(user.home / "work/neighbour", "canary")
    user.own(user.home)
    options = ["--everyday", "--python", root / ".venv", "--mount", shared]
    kernel = Kernel(user, *options, cwd=notebooks)
    kernel.run(OUTCOME)

    assert kernel.run("os.getcwd()").value == repr(str(notebooks))
    assert kernel.run("import sales; open('../data/x.csv').read()").value == "'a,b'"
    assert kernel.run("open(os.path.expanduser('~/shared/rates')).read()").value == "'1.08'"
    assert "First figures" in kernel.run("!git --no-pager log --oneline").stdout
    unseen = [str(user.home / "key"), "../../neighbour"]
    assert kernel.run(f"{{outcome(open, path) for path in {unseen}}}").value == "{'ENOENT'}"
    closed = ["../.git/config", "../.venv/pyvenv.cfg", str(shared / "rates")]
    assert kernel.run(f"{{outcome(open, path, 'a') for path in {closed}}}").value == "{'EROFS'}"
    assert "is read-only in the jail" in hint(kernel.run("open('../.git/config', 'a')"))

    # A restart goes wherever the notebook's folder leads, so that folder stays where it is.
    assert kernel.run("outcome(os.rename, '../notebooks', '../aside')").value == "'EBUSY'"
    saved = kernel.run("open('part', 'w').write('c,d'); os.replace('part', '../data/y.csv')")
    assert (saved.outputs, (root / "data/y.csv").read_text()) == ([], "c,d")

    said = kernel.run("open(os.path.expanduser('~/out.csv'), 'w').write('kept')").stderr
    (kept,) = user.home.glob(".local/share/kernelhost/homes/*/out.csv")
    assert str(kept.parent) in said and kept.stat().st_uid == user.uid
    kernel.run("os._exit(1)")
    assert kernel.run("!cat ~/out.csv").stdout == "kept"
    assert "write('kept')" in kernel.run("%history -g out.csv").stdout


@pytest.mark.parametrize("engine", ENGINES.values(), ids=ENGINES)
def test_without_options_an_error_names_the_one_to_give_and_no_save_vanishes_unsaid(me, engine):
    root = me.folder / "sales"
    notebooks = make_project(me, root)
    (notebooks / "big").symlink_to("/srv/big")
    kernel = Kernel(me, *engine, cwd=notebooks)
    assert kernel.run("import os, sys, tempfile; os.environ['HOME']").value == "'/home/user'"

    said = hint(kernel.run("open('../data/x.csv')"))
    assert f"{root}/data/x.csv is outside the jail" in said and "--project" in said
    assert "--project" in hint(kernel.run("sys.path.append('../src'); import sales"))
    assert "--project" in hint(kernel.run("raise ValueError('No files found at \"../*.csv\"')"))
    assert "/srv/big/x is outside the jail. --mount" in hint(kernel.run("open('big/x')"))
    assert "Cells can write in" in hint(kernel.run("open('/out.csv', 'w')"))
    assert "kernelhost" not in hint(kernel.run("open('mistyped.csv')"))

    for path, option in ("~/out.csv", "--home"), ("../reports", "--project"), ("/tmp/a", "Save in"):
        cell = kernel.run(f"!touch {path}")
        refused = "Read-only" in cell.stdout  # unless the tests' folder is beneath /tmp
        assert refused or ("erased when the kernel ends" in cell.stderr and option in cell.stderr)
    quiet = "tempfile.mkdtemp(); os.mkdir('/tmp/.cache'); os.mkdir('/tmp/b'); os.rmdir('/tmp/b')"
    assert kernel.run(quiet).outputs == []


def test_a_cell_that_removes_its_projects_mark_does_not_widen_the_next_jail(me):
    outer = me.folder / "company"
    make_project(me, outer)
    notebooks = me.mkdir(outer / "team/notebooks")
    me.write(outer / "team/pyproject.toml", "")
    auto, sees = ["--project", "auto"], "import os; os.path.exists('../../data')"
    assert run_in(me, me.mkdir(outer / "other/notebooks"), sees, options=auto).shown == [["True"]]

    remove = "os.remove('../pyproject.toml')"
    assert run_in(me, notebooks, sees, remove, options=auto).shown == [["False"], []]
    again = run_in(me, notebooks, sees, options=auto)
    assert again.shown == [["False"]] and "has lost the .git" in again.process.stderr


def test_a_repository_in_the_home_folder_does_not_make_it_a_project(me):
    git(me, me.home, "init", "-q")
    notebooks = me.mkdir(me.home / "notebooks")
    options = ["--home", "none", "--everyday"]
    run = run_in(me, notebooks, "import os; os.path.exists('../.git')", options=options)
    assert run.shown == [["False"]] and not (me.home / ".local/share/kernelhost/homes").exists()


@pytest.mark.parametrize(
    "options, message",
    [
        ("--project ~", "would expose your home folder"),
        ("--home ~", "would expose your home folder"),
        ("--mount link-to-home", "would expose your home folder"),
        ("--mount /proc/sys", "a jail has a /proc/sys of its own"),
        ("--mount absent", "does not exist"),
        ("--mount link-to-usr", "a link inside the workspace"),
        ("--home .", "give the kernel a home of its own"),
        ("--project . --workspace .", "give one of them"),
    ],
)
def test_a_folder_that_would_open_too_much_is_refused(me, options, message):
    (me.work / "link-to-home").symlink_to(me.home)
    (me.work / "link-to-usr").symlink_to("/usr/share")
    process = me.run("run", notebook.write(me, "1"), *options.split())
    assert process.returncode == 2 and message in process.stderr


def test_a_server_refuses_a_profile_with_a_users_own_folders(me):
    config = me.write(me.folder / "config", json.dumps({"profiles": {"a": {"everyday": True}}}))
    process = me.run("serve", "--config", config, "--listen", "127.0.0.1:0")
    assert process.returncode == 2 and '"everyday" cannot be set here' in process.stderr


@pytest.mark.parametrize("engine", ENGINES.values(), ids=ENGINES)
def test_my_settings_time_zone_and_language_carry_over_and_no_credential_does(me, engine):
    profile = me.mkdir(me.home / ".ipython/profile_default/startup").parent
    dotfiles = me.mkdir(me.home / "dotfiles")
    (profile / "startup/00.py").symlink_to(me.write(dotfiles / "start.py", "greeting = 'hello'"))
    me.write(profile / "startup/10.ipy", "%precision 2")
    me.write(profile / "history.sqlite", "canary")
    configuration = """
c.InteractiveShell.ast_node_interactivity = 'all'
c.InteractiveShellApp.exec_lines = ['import os, time']"""
    me.write(profile / "ipython_config.py", configuration)
    me.write(me.mkdir(me.home / ".config/matplotlib") / "matplotlibrc", "lines.linewidth: 7")
    me.write(
        me.home / ".gitconfig", '\ufeff[User]\r\n\tname = "Ana B"\r\n[github]\n\tname = canary\n'
    )
    (profile / "startup/20.py").symlink_to(me.work / "planted.py")
    (me.work / "planted.py").symlink_to(me.write(me.home / "key", "canary = 1"))

    env = {"TZ": "Asia/Tokyo", "LC_TIME": "C.UTF-8"}
    kernel = Kernel(me, *engine, "--my-settings", env=env)
    results = kernel.run("greeting; 1 / 3; time.tzname[0]; os.environ['LC_TIME']")
    shown = [each["data"]["text/plain"] for each in results.of_type("execute_result")]
    assert shown == ["'hello'", "0.33", "'JST'", "'C.UTF-8'"]
    assert kernel.run("import matplotlib; matplotlib.rcParams['lines.linewidth']").value == "7.00"
    assert kernel.run("!id -un; echo $USER").stdout.split() == [pwd.getpwuid(me.uid).pw_name] * 2
    assert kernel.run("!git config user.name").stdout.strip() == "Ana B"
    assert kernel.run("!grep -rl 'canar[y]' ~ /etc/gitconfig").stdout == ""
    assert "Read-only" in kernel.run("!echo >> ~/.ipython/profile_default/startup/00.py").stdout


def test_folders_are_copied_in_a_teams_setgid_folder_and_no_file_becomes_setgid(user):
    user.work.chmod(0o2775)
    user.write(user.mkdir(user.work / "source/inner") / "file", "x")
    user.own(user.work / "source").chmod(0o2770)
    (user.work / "source/inner").chmod(0o2750)
    copy = "shutil.copytree('source', 'python'); os.system('cp -a source shell')"
    set_id = "{outcome(os.chmod, 'source/inner/file', mode) for mode in (0o2755, 0o4755)}"
    run = notebook.run(user, notebook.write(user, OUTCOME + copy, set_id))
    assert run.shown == [["0"], ["{'EPERM'}"]]
    for name in "python", "shell":
        modes = [stat.S_IMODE(os.stat(user.work / name / each).st_mode) for each in ("", "inner")]
        assert modes == [0o2770, 0o2750]

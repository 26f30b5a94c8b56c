"""A session forked from a template gives what a cold one gives."""

import subprocess
import uuid

import pytest
from support.packages import add_package, write_wheel
from support.preloading import RESTART, WITH_MATPLOTLIB, Case, outcome
from support.server import Server
from support.user import PYTHON, lasting_user, wait_until

MODULES = {
    "settings.py": """
import os
MARK = os.urandom(8).hex()
COLOUR = os.environ.get('COLOUR')
FILE = os.path.exists(os.path.expanduser('~/.settings')) or os.path.exists('settings.ini')
try:
    import plugin
except ImportError:
    plugin = None
""",
    "built_on_settings.py": "import settings\nCOLOUR = settings.COLOUR",
    "unrelated.py": "import os\nMARK = os.urandom(8).hex()",
    "slow.py": "import time\ntime.sleep(0.06)\nimport unrelated_too",
    "unrelated_too.py": "",
}
PRELOAD = "settings,built_on_settings,unrelated,versioned"
VERSION = "import versioned; versioned.VERSION"
COLOUR = "import built_on_settings; built_on_settings.COLOUR"
USER_SITE = ".local/lib/python3.11/site-packages"

CASES = {
    "nothing is imported unasked": Case(["import sys; 'settings' in sys.modules"], "False"),
    "an upgrade and a restart": Case(
        [VERSION, "%pip install -qU versioned", RESTART, VERSION], "'2.0'"
    ),
    "a file of the same name": Case([VERSION], "'mine'", {"versioned.py": "VERSION = 'mine'"}),
    "one that a cell writes": Case(["%%writefile versioned.py\nVERSION = 3", VERSION], "3"),
    "a folder of data with that name": Case([VERSION], "'1.0'", {"versioned/data.csv": "a"}),
    "a folder put on the path": Case(
        ["import sys; sys.path.insert(0, 'src')", VERSION], "4", {"src/versioned.py": "VERSION = 4"}
    ),
    "the user's own packages": Case(
        ["import settings; settings.plugin.NAME"], "5", {f"{USER_SITE}/plugin.py": "NAME = 5"}
    ),
    "an optional module that was missing": Case(
        ["import settings; settings.plugin.NAME"], "'mine'", {"plugin.py": "NAME = 'mine'"}
    ),
    "a module that is blocked": Case(
        ["import sys, types; sys.modules['settings'] = types.SimpleNamespace(COLOUR=6)", COLOUR],
        "6",
    ),
    "a settings file at home": Case(["import settings; settings.FILE"], "True", {".settings": ""}),
    "a settings file in another folder": Case(
        ["%cd -q sub", "import settings; settings.FILE"], "True", {"sub/settings.ini": ""}
    ),
    "a variable set before the import": Case(["%env COLOUR=red", COLOUR], "'red'"),
    "a variable set after it": Case(
        [COLOUR, "%env COLOUR=red", "str(built_on_settings.COLOUR)"], "'None'"
    ),
    "the session's own variable": Case([COLOUR], "'blue'", env={"COLOUR": "blue"}),
    "the session's PYTHONPATH": Case(
        [VERSION], "7", {"lib/versioned.py": "VERSION = 7"}, {"PYTHONPATH": "/mnt/data/lib"}
    ),
    "the session's time zone": Case(["import time; time.timezone"], "-32400", env={"TZ": "JST-9"}),
    "a look before the import": Case(
        [
            "import importlib.util, sys; spec = importlib.util.find_spec('settings')",
            "'settings' in sys.modules, 'COLOUR' in spec.loader.get_source('settings')",
        ],
        "(False, True)",
    ),
}


@pytest.fixture(scope="module")
def place():
    with lasting_user() as user:
        prefix = user.folder / "venv"
        options = ["--without-pip", "--system-site-packages"]
        subprocess.run([PYTHON, "-m", "venv", *options, prefix], check=True)
        (packages,) = prefix.glob("lib/python*/site-packages")
        for name, code in MODULES.items():
            (packages / name).write_text(code)
        add_package(packages, "versioned")
        wheels = user.mkdir(user.folder / "wheels")
        write_wheel(wheels, "versioned", "2.0")
        yield user, packages, ("--python", user.own(prefix) / "bin/python", "--wheels", wheels)


@pytest.fixture(scope="module")
def forked(place):
    user, _, options = place
    return Server(user, *options, "--preload", f"{PRELOAD},matplotlib.pyplot")


@pytest.fixture(scope="module")
def unloaded(place):
    user, _, options = place
    return Server(user, *options)


@pytest.mark.parametrize("name", CASES)
def test_preloading_changes_no_result(forked, unloaded, name):
    seen = outcome(forked, uuid.uuid4().hex, CASES[name])
    assert seen[-1] == (None, "", "", [CASES[name].result])
    assert seen == outcome(unloaded, uuid.uuid4().hex, CASES[name])


@pytest.mark.parametrize("name", ["a backend that a cell chooses"])
def test_matplotlib_takes_the_sessions_own_settings(forked, name):
    case = WITH_MATPLOTLIB[name]
    assert outcome(forked, uuid.uuid4().hex, case)[-1] == (None, "", "", [case.result])


def test_only_what_has_changed_is_imported_anew(forked):
    marks = "import settings, unrelated; settings.MARK, unrelated.MARK"
    one, other = (eval(forked.value(name, marks)) for name in "ab")
    assert one == other
    forked.execute("c", "%env COLOUR=red")
    changed = eval(forked.value("c", marks))
    assert (changed[0] == one[0], changed[1] == one[1]) == (False, True)


def test_the_log_names_imports_that_sessions_wait_for(forked):
    forked.execute("a", "import slow")
    wait_until(lambda: "slow import: slow " in forked.log)


def test_an_operators_upgrade_reaches_a_session_that_has_yet_to_import_it(forked, place):
    forked.execute("early", "pass")
    add_package(place[1], "versioned", "1.1")
    assert forked.value("early", VERSION) == "'1.1'"

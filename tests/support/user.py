"""Someone who runs kernelhost: a uid, a home, a working folder and a clean environment."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("KERNELHOST", CHECKOUT / "build" / "kernelhost")).resolve()
PYTHON = "/usr/bin/python3"
WAIT = int(os.environ.get("KERNELHOST_WAIT", 60))  # seconds, for any one answer
ORDINARY_UID = os.geteuid() or 61234


def wait_until(condition, seconds=30):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return value


def files_beneath(folder):
    """Each file's content by its path. Unlike Path.rglob, it bears a tree that is changing."""
    found = {}
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with contextlib.suppress(FileNotFoundError):
                if path.is_file():
                    found[path] = path.read_bytes()
    return found


class User(contextlib.ExitStack):
    """Leaving the context ends what was started through it, last first."""

    def __init__(self, uid, folder):
        super().__init__()
        self.uid = uid
        self.folder = folder
        self.home = self.mkdir(folder / "home")
        self.work = self.mkdir(folder / "work")
        self.program = PROGRAM
        self.identity = {}
        if uid != os.geteuid():
            # The checkout may be closed to other users.
            self.program = Path(shutil.copy(PROGRAM, folder))
            self.identity = {"user": uid, "group": uid, "extra_groups": []}
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(self.home), "LANG": "C.UTF-8"}

    def own(self, path):
        if self.uid != os.geteuid():
            for each in [path, *(path.rglob("*") if path.is_dir() else [])]:
                os.lchown(each, self.uid, self.uid)
        return path

    def mkdir(self, path):
        path.mkdir(parents=True, exist_ok=True)
        return self.own(path)

    def write(self, path, content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self.own(path)

    def _options(self, env=None, **options):
        return {"cwd": self.work, "env": self.env | (env or {}), **self.identity, **options}

    def run(self, *arguments, **options):
        """Runs kernelhost to its end and returns the CompletedProcess."""
        options = self._options(**{"capture_output": True, "text": True, "timeout": 120, **options})
        return subprocess.run([self.program, *map(str, arguments)], **options)

    def spawn(self, argv, **options):
        """Starts any program, and ends it with the test."""
        process = subprocess.Popen(list(map(str, argv)), **self._options(**options))
        self.callback(_end, process)
        return process

    def start(self, *arguments, **options):
        return self.spawn([self.program, *arguments], **options)


@contextlib.contextmanager
def scratch_folder():
    """A scratch folder that, unlike tmp_path, an ordinary user can reach."""
    path = Path(tempfile.mkdtemp(prefix="kh-")).resolve()
    path.chmod(0o755)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


@contextlib.contextmanager
def lasting_user():
    """Whoever runs the tests, for a fixture that outlives one test."""
    with scratch_folder() as folder, User(os.geteuid(), folder) as user:
        yield user


def _end(process):
    process.terminate()
    try:
        process.wait(15)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()

"""What goes wrong with the grader's machine is never a student's score."""

import contextlib
import glob
import json
import os
import subprocess
from pathlib import Path

import pytest
from support.course import LIGHT, RIGHT, Course
from support.processes import children, descendants
from support.user import wait_until

WAITS = """
import os, time
open('begun', 'w').close()
while not os.path.exists('go'):
    time.sleep(0.01)
"""


def begun(scratch, count=1):
    """The workspaces of the submissions that are waiting."""

    def find():
        found = glob.glob(f"{scratch}/*/*/workspace/begun")
        return len(found) >= count and [Path(path).parent for path in found]

    return wait_until(find)


def start(course, scratch, *options):
    argv = ["grade", course.path, "hw", *LIGHT, "--json", *options]
    return course.user.start(*argv, env={"TMPDIR": str(scratch)}, stdout=subprocess.PIPE)


def outcome(process):
    students = json.loads(process.communicate()[0])["students"]
    return process.returncode, {s["student"]: (s["status"], s["score"]) for s in students}


def test_a_killed_supervisor_leaves_the_work_ungraded_until_the_next_run(me):
    course = Course(me, *LIGHT)
    course.submit("ada", course.solved().add("setup", WAITS))
    scratch = me.mkdir(me.folder / "tmp")
    process = start(course, scratch)
    begun(scratch)

    (worker,) = children(process, "kernelhost")
    status = Path(f"/proc/{worker.pid}/status").read_text()
    assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status
    assert not [file for file in worker.open_files() if "/source/" in file.path]

    (supervisor,) = [p for p in descendants(process) if p.name() == "kh-supervisor"]
    supervisor.kill()
    assert outcome(process) == (1, {"ada": ("not graded", None)})

    process = start(course, scratch)
    (begun(scratch)[0] / "go").touch()
    assert outcome(process) == (0, {"ada": ("graded", 7)})


@pytest.fixture
def small_disk(me):
    folder = me.mkdir(me.folder / "small")
    if os.geteuid() != 0:
        pytest.skip("mounting a small disk takes root")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8M", "small", folder], check=True)
    yield folder
    subprocess.run(["umount", "-l", folder], check=True)


def test_one_submission_cannot_use_up_anothers_space(me, small_disk):
    course = Course(me, *LIGHT)
    saves = "open('out', 'wb').write(bytes(2**21))\n" + RIGHT["total"]
    hogs = "kept = open('hog', 'wb', 0)\nos.remove('hog')\nkept.write(bytes(2**24))\n"
    course.submit("ada", course.solved(total=saves).add("setup", WAITS))
    course.submit("hog", course.solved().add("setup", f"import os\n{hogs}{WAITS}"))
    course.submit("huge", course.solved(total=saves.replace("21", "24")))
    process = start(course, small_disk, "-j", "2")

    # The hog waits with the disk full while ada tries to save. After that nobody is held up.
    first = begun(small_disk, 2)
    assert os.statvfs(small_disk).f_bavail == 0
    (ada,) = [folder for folder in first if "2**21" in (folder / "hw.ipynb").read_text()]
    (ada / "go").touch()
    wait_until(lambda: not ada.exists())

    def let_go():
        for path in glob.glob(f"{small_disk}/*/*/workspace/begun"):
            with contextlib.suppress(OSError):
                Path(path).with_name("go").touch()
        return process.poll() is not None

    wait_until(let_go, 120)
    assert outcome(process) == (
        1,
        {"ada": ("graded", 7), "hog": ("not graded", None), "huge": ("not graded", None)},
    )
    assert "ran out of space" in course.class_page

"""
Each write of `collect` and of `grade` goes wrong in turn. The command must fail or be right, and
running it again must leave the course as if nothing had happened.

Here a spread of the writes is tried. `make test-faults` tries every one.
"""

import re
import shutil
import subprocess

import pytest
from support.course import LIGHT, Course, zipped
from support.faults import FAULTS, KILLED, spread

ROSTER = 'Student,ID,SIS Login ID\n"Lovelace, Ada",11,ada\n"Lee, Kim",12,kim\n'
SCORES = """
    SELECT student_id, name, auto_score, manual_score FROM grade
    JOIN base_cell ON base_cell.id = cell_id
    JOIN submitted_notebook ON submitted_notebook.id = grade.notebook_id
    JOIN submitted_assignment ON submitted_assignment.id = submitted_notebook.assignment_id
    ORDER BY 1, 2
"""


def contents(course):
    """What a teacher relies on. Of pages and notebooks, which hold times, only their endings."""
    found = {"scores": course.sql(SCORES), "students": course.sql("SELECT id FROM student")}
    for path in course.path.rglob("*"):
        name = str(path.relative_to(course.path))
        if path.is_file() and re.match(r"(submitted|marks\.csv)", name) and "/." not in name:
            found[name] = path.read_bytes()
        elif path.is_file() and re.match(r"(autograded|feedback|reports).*(html|ipynb)$", name):
            found[name] = path.read_bytes()[-8:]
    return found


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("command", ["collect", "grade"])
def test_a_fault_at_any_write_is_reported_and_the_next_run_mends_it(me, faults, command, fault):
    course = Course(me)
    roster, download = course.put("roster.csv", ROSTER), me.work / "download.zip"
    arguments = {
        "collect": ["collect", course.path, "hw", download, "--roster", roster],
        "grade": ["grade", course.path, "hw", *LIGHT, "--csv", course.path / "marks.csv"],
    }
    me.write(download, zipped({"lovelaceada_11_1_hw.ipynb": course.solved(total="total = len")}))
    assert [me.run(*each).returncode for each in arguments.values()] == [0, 0]
    course.sql("UPDATE grade SET manual_score = 1 WHERE auto_score IS NULL")
    again = {
        "lovelaceada_11_2_hw.ipynb": course.solved(),
        "lovelaceada_11_3_notes.txt": "notes",
        "leekim_12_4_all.zip": zipped({"hw.ipynb": course.solved(double="double = abs")}),
    }
    me.write(download, zipped(again))
    if command == "grade":
        assert me.run(*arguments["collect"]).returncode == 0
    subprocess.run(["cp", "-a", course.path, me.folder / "before"], check=True)
    scratch = me.mkdir(me.folder / "tmp")  # for what a killed command leaves

    def attempt(kind, at):
        shutil.rmtree(course.path)
        subprocess.run(["cp", "-a", me.folder / "before", course.path], check=True)
        faults.arm(course.path, kind, at)
        done = me.run(*arguments[command], env=faults.env | {"TMPDIR": str(scratch)})
        print(f"write {at}: {faults.victim}: {done.returncode} {done.stderr}")
        return done

    assert attempt(0, 0).returncode == 0
    writes, right = faults.writes, contents(course)
    for at in spread(writes, FAULTS[fault], about=3):
        done = attempt(FAULTS[fault], at)
        if done.returncode:
            assert done.returncode == KILLED or done.stderr or "not graded" in done.stdout
            done = me.run(*arguments[command])
            assert done.returncode == 0, done.stderr
        assert contents(course) == right

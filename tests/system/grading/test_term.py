"""A term's rules and mishaps, and courses that began under nbgrader or an earlier kernelhost."""

import base64
import csv
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.course import HOMEWORK, QUICK, Course, answer, check, hidden, plain, zipped

SAMPLES = Path(__file__).parents[2] / "samples/course"
SMALL = [answer("x", "x = 1"), check("t", "assert x == 1", 10)]
PIXEL = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"


@pytest.fixture
def course(me):
    return Course(me, *QUICK, cells=SMALL)


def right(course):
    return course.blank().write(x="x = 1")


def restore(course, sample):
    with closing(sqlite3.connect(course.path / "gradebook.db")) as database:
        database.executescript((SAMPLES / sample).read_text())


def test_nobody_is_dropped_for_where_they_put_their_work(user):
    course = Course(user, *QUICK, cells=SMALL)
    course.put("source/hw2/other.ipynb", "{}")
    needs_helper = course.blank().write(x="from helper import x")
    course.put("submitted/case/HW/hw.ipynb", right(course))
    course.put("submitted/loose/Untitled.ipynb", right(course))
    course.put("submitted/zip/hw/a.zip", zipped({"a/hw.ipynb": needs_helper, "a/helper.py": "x=1"}))
    course.put("submitted/other/hw2-final.ipynb", right(course))
    course.put("submitted/stray/homework/hw.ipynb", right(course))
    course.put("submitted/nobody.ipynb", right(course))

    process = course.run("--due", "2026-10-02", "--late-penalty", "1")
    table, identical, _ = process.stdout.split("\n\n")
    rows = {line.split()[0]: line for line in table.splitlines()}
    assert identical == "case and loose handed in the same answers."
    assert all("10 of 10  graded" in rows[name] for name in ("case", "loose", "zip"))
    assert all("not submitted" in rows[name] for name in ("other", "stray"))
    assert "has no timestamp.txt" in rows["case"]
    assert "The folder HW was taken as hw." in course.feedback("case")
    assert "a.zip was unpacked." in course.feedback("zip")
    assert "submitted/stray/homework is named for no assignment" in process.stderr
    assert "submitted/nobody.ipynb is in no student's folder" in process.stderr


def test_slip_days_an_accommodation_and_a_cap_hold_across_assignments(course):
    def hand_in(student, first, second):
        course.submit(student, right(course), timestamp=f"2026-10-{first} 12:00")
        course.put(f"submitted/{student}/hw2/hw.ipynb", right(course))
        course.put(f"submitted/{student}/hw2/timestamp.txt", f"2026-10-{second} 12:00")

    def grade_second():
        process = course.user.run("grade", course.path, "hw2", *QUICK, "--totals", "-")
        rows = csv.DictReader(process.stdout.splitlines())
        columns = ("hw", "hw2", "total", "slip_days")
        return {row["student_id"]: [row.get(name) for name in columns] for row in rows}

    shutil.copytree(course.path / "source/hw", course.path / "source/hw2")
    rules = {
        "late_penalty": "10% per day",
        "max_penalty": "40%",
        "slip_days": 3,
        "accommodations": {"Cy": "2d"},
        "assignments": {"HW": {"due": "1 Oct 2026"}, "hw2": {"due": "10 Oct 2026"}},
    }
    course.put("grading.json", rules)
    hand_in("ada", "03", "13")
    hand_in("cy", "03", "29")

    assert grade_second()["ada"] == [None, "10", "10", "3"]
    assert "left for ada have changed since hw2 was graded" in course.run().stderr
    assert "Slip days: 2 spent, 1 left." in course.feedback("ada")
    assert grade_second() == {"ada": ["10", "8", "18", "3"], "cy": ["10", "6", "16", "3"]}


def test_no_rule_is_ignored_in_silence(course):
    course.submit("ada", right(course))
    course.put("grading.json", {"assignments": {"hw3": {}}, "accommodations": {"bob": "1d"}})
    said = course.run("--extension", "ada", "2", "--max-penalty", "1").stderr
    assert "settings for hw3, but no such assignment" in said
    assert "the extension for ada has no unit, so it counts as 2 seconds; write 2d" in said
    assert "bob has an accommodation but no submission" in said
    assert "no due date" in said and "no late penalty for max_penalty" in said


def test_hidden_tests_are_revealed_only_when_nobody_has_time_left(me):
    course = Course(me, *QUICK, cells=[SMALL[0], check("t", hidden("assert x != 8642"))])
    course.submit("ada", right(course))
    options = ("--reveal-tests", "--due", "2020-01-01", "--extension", "ada")
    assert "ada has until 2999-01-01" in course.run(*options, "1 Jan 2999").stderr
    assert "8642" not in course.feedback("ada")
    course.run(*options, "2d")
    assert "8642" in course.feedback("ada")


def test_a_regrade_lists_whose_score_changed_and_feedback_has_headings_and_pictures(me):
    heading = plain("## Counting\n![](a%20map.gif)", "markdown") | {"id": "heading"}
    course = Course(me, *QUICK, cells=[heading, *SMALL])
    course.put("source/hw/a map.gif", base64.b64decode(PIXEL))
    course.submit("ada", right(course))
    course.submit("bob", course.blank().write(x="x = 2"))
    assert "Scores that this run changed" not in course.run().stdout
    assert PIXEL in course.feedback("ada") and ">Counting</a>" in course.feedback("ada")

    course.set_source([heading, SMALL[0], check("t", "assert x in (1, 2)", 10)])
    course.release()
    assert "Scores that this run changed:\n  bob: 10, was 0\n\n" in course.run().stdout
    assert "bob: 10, was 0" in course.class_page


def test_nbgrader_config_is_honoured_from_a_jail_and_the_rest_is_named(user):
    solution = answer("x", "# MINE\nx = 1\n# OURS")
    course = Course(user, *QUICK, cells=[solution, SMALL[1]], release=False)
    header = {"cells": [plain("Be honest.", "markdown")], "nbformat": 4, "nbformat_minor": 4}
    course.put("source/header.ipynb", header | {"metadata": {}})
    course.put("source/hw/answers.key", "secret")
    (course.path / "source").rename(course.path / "master")
    canary = course.put("canary", "")
    course.put(
        "nbgrader_config.py",
        f"""import os
from late import Harsh
c = get_config()
print("hello")
c.CourseDirectory.course_id = "data101"
c.CourseDirectory.source_directory = "mas" + "ter"
c.CourseDirectory.feedback_directory = "master/hw"
c.CourseDirectory.ignore.append("*.key")
c.IncludeHeaderFooter.header = os.path.join(os.getcwd(), "master", "header.ipynb")
os.remove({str(canary)!r})
c.ClearSolutions.begin_solution_delimeter = "MINE"
c.ClearSolutions.end_solution_delimeter = "OURS"
c.ClearSolutions.code_stub = {{"R": "stop()", "python": "# yours"}}
c.LateSubmissionPlugin.penalty_method = "zero"
c.AssignLatePenalties.plugin_class = Harsh
c.Exchange.root = "/srv/exchange"
""",
    )
    process = user.run("release", course.path, "hw")
    assert [line.split("nbgrader_config.py: ")[1][:38] for line in process.stderr.splitlines()] == [
        "line 10 is not honoured: FileNotFoundE",
        "AssignLatePenalties.plugin_class is no",
        'feedback/ is used, since "master/hw" i',
    ]
    assert canary.exists() and not (course.path / "release/hw/answers.key").exists()
    assert ["".join(cell["source"]) for cell in course.blank()["cells"]][:2] == [
        "Be honest.",
        "# yours",
    ]
    course.submit("ada", right(course))
    ada = course.grade("--due", "2026-09-01")["ada"]
    assert (ada["raw_score"], ada["score"]) == (10, 0)


def test_the_gradebook_of_an_old_nbgrader_is_upgraded_with_its_marks(me):
    course = Course(me, *QUICK, cells=[*SMALL, HOMEWORK[-2]])
    restore(course, "old_nbgrader.sql")
    old = (course.path / "gradebook.db").read_bytes()
    course.submit("ada", right(course).write(why="Because."))
    assert course.scores() == {"ada": 11.5}
    assert "Nearly." in course.feedback("ada")
    assert (course.path / "gradebook.db.before-upgrade").read_bytes() == old


def test_the_settings_and_gradebook_of_the_first_release_open_whole(me):
    course = Course(me, *QUICK)
    restore(course, "gradebook.sql")
    shutil.copy(SAMPLES / "grading.json", course.path)
    marker = course.mark()
    assert marker.student("why", "ada")["mark"]["note"] == "Nearly."
    assert marker.student("total_test", "bob")["verdict"] == "failed: AssertionError"

    course.submit("ada", course.solved(), timestamp="2026-10-04 12:00:00 UTC")
    ada, bob = course.grade().values()
    assert (ada["score"], ada["late_penalty"], ada["status"]) == (7.5, 1, "graded")
    assert (bob["score"], bob["questions"]["total_test"]["outcome"]) == (3, "failed")

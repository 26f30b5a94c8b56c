"""A course that goes back and forth between kernelhost and the real nbgrader, and one in R."""

import csv
import json
import subprocess
import sys

from nbgrader.api import Gradebook
from nbgrader.apps import NbGraderAPI
from nbgrader.coursedir import CourseDirectory
from support.browser import Browser
from support.course import LIGHT, Course, answer, check, hidden
from support.peers import PATH

PYTHON = ("--python", sys.executable, *LIGHT)
WRONG = "def total(xs):\n    return 0"


def nbgrader(course, *arguments):
    process = subprocess.run(
        [sys.executable, "-m", "nbgrader", *arguments],
        cwd=course.path,
        env=course.user.env | PATH,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr


def gradebook(course):
    return Gradebook(f"sqlite:///{course.path}/gradebook.db")


def rows(path):
    with open(path, newline="") as file:
        return sorted(csv.DictReader(file), key=lambda row: row["student_id"])


def test_an_nbgrader_course_is_graded_marked_by_hand_and_exported_alike(me):
    course = Course(me, *PYTHON)
    ours = course.blank()
    nbgrader(course, "generate_assignment", "hw", "--force")
    for mine, theirs in zip(ours["cells"], course.blank()["cells"], strict=True):
        assert "".join(mine["source"]) == "".join(theirs["source"])
        assert mine["metadata"] == theirs["metadata"]

    course.submit("ada", course.solved())
    course.submit("bob", course.solved(total=WRONG), timestamp="2026-10-05 12:00:00 UTC")
    assert course.scores("--due", "2026-10-02 00:00", "--late-penalty", "1/day") == {
        "ada": 7,
        "bob": 0,
    }

    with gradebook(course) as book:
        book.find_grade("why", "hw", "hw", "bob").manual_score = 2
        book.find_grade("total_test", "hw", "hw", "bob").extra_credit = 0.5
        book.find_comment("why", "hw", "hw", "bob").manual_comment = "Well put."
        book.grant_extension("hw", "bob", days=3)
        book.db.commit()
    scores = course.scores("--force", "--late-penalty", "1/day", "--csv", "ours.csv")
    assert scores == {"ada": 7, "bob": 4.5}
    assert "Well put." in course.feedback("bob")

    nbgrader(course, "export", "--to", "theirs.csv")
    ada, bob = (row | {"status": "graded"} for row in rows(course.path / "theirs.csv"))
    assert rows(me.work / "ours.csv") == [
        ada | {"unmarked": "why style"},
        bob | {"unmarked": "style"},
    ]

    marker = course.mark()
    assert marker.student("why", "bob")["mark"]["note"] == "Well put."
    assert marker.give("style", "ada", base=0.5, note="Tidy enough.") == 200
    with gradebook(course) as book:
        assert book.find_submission("hw", "ada").score == 7.5
        assert not book.find_grade("style", "hw", "hw", "ada").needs_manual_grade
        assert book.find_comment("style", "hw", "hw", "ada").comment == "Tidy enough."


def test_nbgrader_takes_over_a_course_that_began_without_it(me):
    course = Course(me, *PYTHON)
    course.submit("ada", course.solved().delete("total_test"), "renamed.ipynb")
    course.submit("bob", course.solved(total=WRONG))
    course.submit("cut", "{")
    course.run(status=1)

    formgrader = NbGraderAPI(CourseDirectory(root=str(course.path)))
    listed = formgrader.get_notebook_submissions("hw", "hw")
    assert {
        s["student"]: (s["score"], s["max_score"], s["needs_manual_grade"]) for s in listed
    } == {
        "ada": (7, 10, True),
        "bob": (3, 10, True),
    }
    nbgrader(course, "generate_feedback", "hw", "--student", "ada", "--force")
    assert "7.0 / 10.0" in course.feedback("ada")

    course.submit("new", course.solved(total=WRONG))
    nbgrader(course, "autograde", "hw", "--student", "new")
    with gradebook(course) as book:
        assert book.find_submission("hw", "new").score == 3


def test_a_class_is_graded_in_r(me):
    cells = [
        answer("twice", "twice <- function(x) {\n  # BEGIN SOLUTION\n  2 * x\n  # END SOLUTION\n}"),
        check("small", "stopifnot(twice(2) == 4)", 1),
        check("large", hidden("stopifnot(twice(8642) == 17284)"), 2),
    ]
    course = Course(me, cells=cells, kernel={"name": "ir", "display_name": "R", "language": "R"})
    assert "fail()" in json.dumps(course.blank())
    answers = {
        "warns": "twice <- function(x) { warning('careful'); 2 * x }",
        "wrong": "twice <- function(x) 4",
        "quits": "twice <- function(x) if (x == 2) tools::pskill(Sys.getpid(), 9) else 2 * x",
    }
    for student, source in answers.items():
        course.submit(student, course.blank().write(twice=source))
    assert course.scores(env=PATH) == {"warns": 3, "wrong": 1, "quits": 2}
    assert "8642" not in course.feedback("wrong")


def test_no_script_of_a_students_runs_on_either_page(me):
    script = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
    course = Course(me, *PYTHON)
    shows = f"from IPython.display import HTML\nHTML({script!r})"
    raises = f"def total(xs):\n    raise ValueError({script!r})"
    course.submit("eve", course.solved(why=script, total=raises).add("setup", shows))
    course.run()

    with Browser() as browser:
        browser.get(course.put("bare.html", script).as_uri())
        assert browser.title == "ran"
        browser.get((course.path / "reports/hw.html").as_uri())
        assert browser.title == "hw" and script in browser.text_of("main")
        browser.wait_for("a").click()
        assert browser.wait_for(".total").text == "2 of 10"
        assert browser.title == "hw: feedback for eve" and script in browser.text_of(".error")

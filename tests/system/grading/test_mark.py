"""Marks given by hand: through the marking page's server, and from a spreadsheet."""

import os
import signal
from pathlib import Path

import pytest
from support.course import QUICK, Course
from support.user import ORDINARY_UID, User

WHY = """SELECT manual_score, manual_comment FROM grade g JOIN comment c USING (notebook_id)
JOIN submitted_notebook n ON n.id = g.notebook_id
JOIN submitted_assignment s ON s.id = n.assignment_id
WHERE (SELECT count(*) FROM base_cell WHERE id IN (g.cell_id, c.cell_id) AND name = 'why') = 2
ORDER BY student_id"""


def graded(user, *options):
    course = Course(user, *QUICK)
    course.submit(
        "ada", course.solved(why="Addition *commutes*.").add("why", "print('see', 6 * 7)")
    )
    course.submit("bob", course.solved(why="No idea."), timestamp="2026-10-09 12:00 UTC")
    course.run(*options)
    return course


@pytest.fixture(scope="module")
def shared(module_user):
    course = graded(module_user)
    return course, course.mark()


def test_only_the_token_opens_the_page(shared):
    course, marker = shared
    for path in ("", "questions/0", "questions/0/excerpt"):
        assert marker.ask(path)[0] == 200
        assert marker.ask(path, Authorization="Bearer guess")[0] == 401
    assert marker.ask("questions/0", Origin="http://other.example")[0] == 403
    assert marker.ask("questions/0/excerpt?student=../source")[0] == 404
    assert marker.ask("questions/99")[0] == 404


def test_an_answer_is_shown_with_what_was_added_below_it_and_beside_the_scheme(shared):
    _, marker = shared
    answer = marker.on("why", "/excerpt?student=ada")[1]
    assert "<em>commutes</em>" in answer and "see 42" in answer and "double" not in answer
    assert "double" in marker.on("why", "/excerpt?student=ada&whole=1")[1]
    assert "Order does not matter." in marker.on("why", "/excerpt")[1]
    assert "No tabs." in marker.on("style", "/excerpt")[1]


def test_a_marker_does_not_overwrite_what_they_have_not_seen(shared):
    course, marker = shared
    other = course.mark()
    blank = other.student("style", "ada")["mark"]
    assert marker.give("style", "ada", base=1) == 200
    assert other.give("style", "ada", seen=blank, base=0) == 409
    assert other.student("style", "ada")["mark"]["base"] == 1
    assert other.give("style", "ada", base=-1) == 400
    other.process.send_signal(signal.SIGINT)
    assert other.process.wait(30) == 0


def test_a_rubrics_edits_reach_everyone_it_was_applied_to(shared):
    course, marker = shared

    def edit(seen=None, **item):
        return marker.on("why", "/rubric", {"seen": seen} | item)

    (vague,) = edit(text="Vague", deduction=0.5)[1]["rubric"]
    marker.give("why", "ada", base=2, items=[vague["id"]], note="Say\nmore.")
    marker.give("why", "bob", base=0.75, items=[vague["id"]])
    assert course.sql(WHY) == [(1.5, "Vague (-0.5)\nSay\nmore."), (0.25, "Vague (-0.5)")]

    (unclear,) = edit(vague, text="Unclear", deduction=1)[1]["rubric"]
    assert course.sql(WHY) == [(1, "Unclear (-1)\nSay\nmore."), (0, "Unclear (-1)")]
    assert edit(vague, text="Mine", deduction=2)[0] == 409
    assert edit(text="Harsh", deduction=3)[0] == 400

    course.sql("UPDATE grade SET manual_score = 0.5 WHERE manual_score = 0")  # as formgrader does
    edit(unclear)
    assert course.sql(WHY) == [(2, "Say\nmore."), (1.5, None)]


def test_a_mark_is_flagged_when_its_answer_changes_until_someone_has_looked(me):
    course = graded(me, "--due", "2026-10-02", "--late-penalty", "zero")
    marker = course.mark()
    for student in ("ada", "bob"):
        marker.give("why", student, base=2)
    marker.give("total_test", "ada", note="Neat <b>.")
    assert course.sql("SELECT max(late_submission_penalty) FROM submitted_notebook") == [(9,)]

    seen = marker.student("why", "ada")["mark"]
    course.submit("ada", course.solved(why="YOUR ANSWER HERE"))
    course.submit("bob", course.solved(why="No idea.").add("setup", "1"), timestamp="2026-10-10")
    ada, bob = course.grade().values()
    assert (ada["score"], ada["status"], bob["status"]) == (9, "needs review", "graded")
    assert "Neat &lt;b&gt;." in course.feedback("ada")
    assert marker.give("why", "ada", seen=seen, base=1) == 409
    again = course.run("--student", "ada").stdout
    assert "needs review" in again and "marked by hand before the answer changed" in again
    assert marker.give("why", "ada", base=0) == 200
    assert marker.student("why", "ada")["status"] == "graded"

    (course.path / "submitted/bob/hw").rename(course.path / "removed")
    assert "The submission is gone" in course.grade()["bob"]["notes"]
    marker = course.mark()
    warnings = marker.student("why", "bob")["warnings"]
    marker.on("why", "/review", {"student": "bob", "seen": warnings, "settled": True})
    assert warnings and course.grade()["bob"]["status"] == "graded"


def test_marks_come_from_a_spreadsheet_in_either_shape_or_not_at_all(me):
    course = graded(me)
    for table, complaint in {
        "student,why\nada,1\nbob,3": 'row 3: "3" is not a score from 0 to 2',
        "student,why\nada,1\ncy,1": 'row 3: there is no submission from "cy"',
        "student,why\nada,1\nada,2": "ada has two different marks for why",
        "student,question,score\nada,how,1": 'row 2: "how" is unknown: the questions are',
        "who,why\nada,1": "no column headed student",
    }.items():
        assert complaint in course.run("--marks", course.put("m.csv", table), status=2).stderr
    assert course.sql(WHY) == [(None, None)] * 2

    course.submit("cut", "{")
    grid = "Marks;;;\r\nStudent;Name;Why;why comment\r\nADA;A;1,5;Bien sûr\r\nbob;B;;\r\n;;;\r\n"
    process = course.run("--marks", course.put("m.csv", grid.encode("utf-16")), status=1)
    assert "ada: 8.5, was 7" in process.stdout and "Bien sûr" in course.feedback("ada")

    questions = ("double_test", "total_test", "total_edges", "why", "style")
    listed = "student,question,score\n" + "".join(f"cut,{name},1\n" for name in questions)
    assert course.scores("--marks", course.put("m.csv", listed)) == {"ada": 8.5, "bob": 7, "cut": 5}


def test_there_is_nothing_to_mark_before_grading(me):
    course = Course(me)
    assert "run `kernelhost grade` first" in me.run("mark", course.path, "hw").stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="the tests are not running as root")
def test_root_serves_as_the_courses_owner(folder):
    with User(ORDINARY_UID, folder) as teacher:
        course = graded(teacher)
        teacher.identity = {}
        marker = course.mark()
        status = Path(f"/proc/{marker.process.pid}/status").read_text()
        assert f"Uid:\t{ORDINARY_UID}\t{ORDINARY_UID}" in status and "Seccomp:\t2" in status
        assert marker.give("why", "ada", base=2) == 200

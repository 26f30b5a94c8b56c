"""One class with every kind of mishap, graded once and looked at from each side."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from support.course import LIGHT, RIGHT, Course, plain
from support.notebook import read
from support.user import User, files_beneath

WRONG = "def total(xs):\n    return 0"  # passes one of the three edge cases, and so scores 3
SCRIPT = "<script>alert(1)</script><img src=x onerror=alert(2)>"


def stripped(notebook, *, ids):
    for cell in notebook["cells"]:
        cell["metadata"] = {}
        if not ids:
            del cell["id"]
    return notebook


def moved_last(notebook, name):
    notebook["cells"].append(notebook["cells"].pop(notebook.at(name)))
    return notebook


def tagged(notebook, name, tag):
    notebook.cell(name)["metadata"]["tags"] = [tag]
    return notebook


def inflated(notebook):
    notebook.cell("double_test")["metadata"]["nbgrader"]["points"] = 100
    return notebook


def submit_class(course):
    solved = course.solved

    def total_that(action):
        return solved(
            total=f"def total(xs):\n    if len(xs) == 3:\n        {action}\n    return sum(xs)"
        )

    notebooks = {
        "correct": solved(),
        "blank": course.blank(),
        "wrong": solved(total=WRONG),
        "fails_hidden": solved(double="def double(x):\n    print(x)\n    return 4"),
        "edited_test": solved(total=WRONG, total_test="pass"),
        "edited_setup": solved(
            setup="numbers = [1, 2, 3]\nimport math", total="total = lambda xs: math.fsum(xs)"
        ),
        "inflated": inflated(solved()),
        "deleted": solved().delete("setup", "total_test", "total_edges", "style"),
        "answer_elsewhere": solved().add("setup", RIGHT["total"]).delete("total", "why"),
        "copied_test": solved().add("double_test", solved().cell("double_test")),
        "copied_stub": solved().add("total", course.blank().cell("total")),
        "retyped": solved()
        .change("total", cell_type="markdown")
        .change("total_test", cell_type="raw"),
        "no_metadata": stripped(solved(), ids=True),
        "no_ids": stripped(solved(), ids=False),
        "reordered": moved_last(solved(), "double"),
        "other_kernel": solved() | {"metadata": {"kernelspec": {"name": "my-laptop"}}},
        "reused_name": solved().add("total_edges", "double = total = numbers = None"),
        "warns": total_that("import warnings; warnings.warn('careful')"),
        "skips": tagged(solved(total=WRONG), "total_test", "skip-execution"),
        "expects_error": tagged(solved(total=WRONG), "total_test", "raises-exception"),
        "asks": solved(double="input()\n" + RIGHT["double"]),
        "hangs": solved().add("double", "import time\ntime.sleep(600)"),
        "hangs_in_test": total_that(
            "import signal, time; signal.signal(2, signal.SIG_IGN); time.sleep(600)"
        ),
        "exits": solved().add("double", "exit()"),
        "crashes": total_that("import os; os.kill(os.getpid(), 9)"),
        "hoards": total_that("hoard = [b'x' * 2**24 for _ in range(64)]"),
        "replayed": solved(double="import os\nos.mkdir('made')\n" + RIGHT["double"]).add(
            "double", "os._exit(1)"
        ),
        "floods": solved().add("double", "for n in range(20000): print(n)"),
        "<b>scripts": solved(
            why=SCRIPT, total=f"def total(xs):\n    raise ValueError({SCRIPT!r})"
        ).add("setup", f"from IPython.display import HTML\nHTML({SCRIPT!r})"),
    }
    for student, notebook in notebooks.items():
        course.submit(student, notebook)

    text = json.dumps(solved(why="Parce que c'est égal."), ensure_ascii=False, indent=1)
    course.submit("bom", text.replace("\n", "\r\n").encode("utf-8-sig"))
    course.submit("utf16", text.encode("utf-16"))
    course.submit("windows", text.encode("cp1252"))
    course.submit("truncated", text[:900])
    course.submit("renamed", solved(), "copy of hw (1).ipynb")
    course.submit("renamed", course.blank(), "downloads/hw.ipynb")
    course.submit("renamed", {"cells": [plain("1")], "nbformat": 4}, "notes.ipynb")
    course.submit("ambiguous", solved(), "a.ipynb")
    course.submit("ambiguous", solved(total=WRONG), "b.ipynb")
    course.submit("nothing", "my essay", "hw.pdf")
    course.submit("own_data", solved())
    course.put("submitted/own_data/hw/numbers.txt", "99\n")
    course.submit("bad_timestamp", solved(), timestamp="yesterday")
    course.put("submitted/links/hw/timestamp.txt", "").with_name("hw.ipynb").symlink_to(
        course.path / "source/hw/hw.ipynb"
    )


@pytest.fixture(scope="module")
def course():
    folder = Path(tempfile.mkdtemp(prefix="kh-"))
    folder.chmod(0o755)
    with User(os.geteuid(), folder) as user:
        user.callback(shutil.rmtree, folder)
        course = Course(user, *LIGHT)
        submit_class(course)
        course.handed_in = files_beneath(course.path / "submitted")
        course.results = course.grade("--timeout", "8", "--memory", "300M", "-j", "4", status=1)
        yield course


def scores(course, *students):
    return [course.results[student]["score"] for student in students]


def notes(course, student):
    return course.results[student]["notes"]


def outcome(course, student, question):
    return course.results[student]["questions"][question]["outcome"]


def test_right_wrong_and_blank_answers_earn_what_they_should(course):
    assert scores(course, "correct", "wrong", "blank", "fails_hidden") == [7, 3, 0, 5]
    assert outcome(course, "wrong", "total_edges") == "partial"
    assert notes(course, "correct") == ""


def test_written_answers_await_a_person_unless_they_are_untouched(course):
    why = [
        course.results[s]["questions"]["why"]["score"]
        for s in ("correct", "blank", "answer_elsewhere")
    ]
    assert why == [None, 0, None]


def test_tests_points_and_data_come_from_the_instructor(course):
    assert scores(course, "edited_test", "inflated", "own_data") == [3, 7, 7]
    assert "total_test was edited" in notes(course, "edited_test")


def test_a_line_lost_from_a_read_only_cell_is_shown_to_the_teacher(course):
    assert course.results["edited_setup"]["status"] == "needs review"
    assert "setup was edited and has been restored" in notes(course, "edited_setup")


@pytest.mark.parametrize(
    ("student", "note"),
    [
        ("deleted", "total_edges was missing and has been put back"),
        ("answer_elsewhere", "answer cell total was missing"),
        ("copied_test", "double_test appears 2 times"),
        ("copied_stub", "total appears 2 times"),
        ("retyped", "total had become a markdown cell"),
        ("no_metadata", "metadata was missing from 8"),
        ("no_ids", "metadata was missing from"),
        ("other_kernel", '"my-laptop"'),
        ("bom", "byte-order mark"),
        ("utf16", "UTF-16"),
        ("windows", "windows-1252"),
        ("renamed", "copy of hw (1).ipynb was graded as hw.ipynb"),
        ("bad_timestamp", '"yesterday" is not a time'),
    ],
)
def test_ordinary_damage_costs_nothing_and_is_reported(course, student, note):
    assert scores(course, student) == [7]
    assert note in notes(course, student)


def test_cells_run_in_the_students_order_and_tests_where_they_stand(course):
    assert scores(course, "reordered", "reused_name") == [5, 7]
    assert course.results["reordered"]["status"] == "needs review"


def test_what_cannot_be_read_is_not_graded_and_says_why(course):
    reasons = {
        "truncated": "hw.ipynb cannot be read",
        "ambiguous": "both a.ipynb and b.ipynb",
        "nothing": "no notebook",
        "links": "no notebook",
    }
    for student, reason in reasons.items():
        assert (course.results[student]["status"], *scores(course, student)) == ("not graded", None)
        assert reason in course.results[student]["reason"]
        assert "not a score of 0" in course.feedback(student)
    assert [s for s, entry in course.results.items() if entry["score"] is None] == sorted(reasons)


def test_a_warning_passes_and_is_shown(course):
    assert scores(course, "warns") == [7]
    assert course.results["warns"]["nbgrader_score"] == 5
    assert "UserWarning: careful" in course.feedback("warns")


@pytest.mark.parametrize("student", ["skips", "expects_error"])
def test_tags_earn_nothing(course, student):
    assert scores(course, student) == scores(course, "wrong")


def test_a_hang_crash_exit_or_memory_kill_costs_one_question_at_most(course):
    assert scores(course, "hangs", "exits", "replayed") == [7, 7, 7]
    assert "Cell 4 ran out of time" in notes(course, "hangs")
    assert scores(course, "asks", "hangs_in_test", "crashes", "hoards") == [5, 5, 5, 5]
    endings = [outcome(course, s, "total_test") for s in ("hangs_in_test", "crashes", "hoards")]
    assert endings == ["timeout", "died", "out_of_memory"]


def test_every_graded_notebook_is_saved_and_valid(course):
    for student, entry in course.results.items():
        if entry["score"] is not None:
            cells = read(course.path / f"autograded/{student}/hw/hw.ipynb").cells
            ids = [cell.metadata.nbgrader.grade_id for cell in cells if "nbgrader" in cell.metadata]
            assert len(ids) == len(set(ids)) == 8, student


def test_a_flood_of_output_is_cut_and_says_so(course):
    text = read(course.path / "autograded/floods/hw/hw.ipynb").cells[3].outputs[0].text
    assert "\n999\n" in text and "\n1000\n" not in text
    assert "more of this cell's output was not kept" in text


def test_feedback_has_no_hidden_test_in_source_output_or_traceback(course):
    student = "fails_hidden"
    saved = json.loads((course.path / f"autograded/{student}/hw/hw.ipynb").read_text())
    assert "8642" in str([cell.get("outputs") for cell in saved["cells"]])
    for secret in ("8642", "17284", "0.75", "No tabs"):
        assert secret not in course.feedback(student).split("</style>")[1]


def test_feedback_explains_a_failure_in_the_visible_part_of_a_test(course):
    assert "NameError: name" in course.feedback("asks")


def test_student_text_is_not_markup_on_either_page(course):
    for page in (course.feedback("<b>scripts"), course.class_page):
        assert "&lt;script&gt;" in page and "&lt;b&gt;scripts" in page
        assert "<script" not in page and "<img src=x" not in page and "<b>scripts" not in page


def test_the_class_page_says_where_nbgrader_would_differ_and_why(course):
    section = course.class_page.split("Where nbgrader would score differently")[1].split("<h2>")[0]
    rows = {row.split("</a>")[0].rsplit(">")[-1]: row for row in section.split("<tr>")}
    assert "stderr" in rows["warns"]
    assert "deleted" in rows["deleted"]
    assert "exact name" in rows["renamed"]
    assert "correct" not in rows and "wrong" not in rows


def test_submissions_are_never_modified(course):
    assert files_beneath(course.path / "submitted") == course.handed_in

"""What a student gets: a release without secrets, a check of their own, and useful feedback."""

import json

import pytest
from support.course import HOMEWORK, LIGHT, RIGHT, Course, answer, check, given, hidden, plain

LIBRARY = "def half(x):\n    ### BEGIN SOLUTION\n    return x / 2\n    ### END SOLUTION\n"


@pytest.mark.parametrize(
    "cell",
    [
        check("t", "### BEGIN HIDDEN TEST\nassert 8642\n### END HIDDEN TEST"),
        check("t", "# begin hidden tests\nassert 8642\n# end hidden tests"),
        given("t", "### BEGIN_SOLUTION\n8642\n### END_SOLUTION"),
        answer("a", "#BEGIN SOLUTION\n1\n#END SOLUTION\n#BEGIN SOLUTOIN\n8642\n#END SOLUTOIN"),
    ],
)
def test_a_mistyped_mark_stops_the_release(me, cell):
    course = Course(me, cells=[cell], release=False)
    process = me.run("release", course.path, "hw")
    assert process.returncode == 2 and "cell 1" in process.stderr and "not quite" in process.stderr
    assert not (course.path / "release").exists()


def test_a_file_with_solutions_is_an_answer_and_a_doubled_end_hides_more(me):
    doubled = "# BEGIN SOLUTION\na = 1\n# END SOLUTION\nb = 8642\n# END SOLUTION\nimport library"
    cells = [answer("a", doubled), check("t", "assert library.half(4) == 2")]
    course = Course(me, *LIGHT, cells=cells, release=False)
    course.put("source/hw/library.py", LIBRARY)
    course.release()
    assert "8642" not in json.dumps(course.blank())
    assert "YOUR CODE HERE" in (course.path / "release/hw/library.py").read_text()
    for student in ("right", "without", "wrong"):
        course.submit(student, course.blank().write(a="import library"))
    course.put("submitted/right/hw/library.py", "half = lambda x: x * 0.5")
    course.put("submitted/wrong/hw/library.py", "half = abs")
    assert course.scores() == {"right": 1, "without": 0, "wrong": 0}


def test_a_test_that_changed_after_the_release_does_not_count_as_edited(me):
    course = Course(me, *LIGHT)
    course.submit("ada", course.solved(total="total = len"))
    fixed = check("total_test", "assert total(numbers) == 2 * 3", 2)
    course.set_source([fixed if cell["id"] == "total_test" else cell for cell in HOMEWORK])
    course.release()
    ada = course.grade()["ada"]
    assert ada["status"] == "graded" and "total_test was from an earlier release" in ada["notes"]


def test_feedback_has_headings_and_hints_and_reveals_the_tests_on_request(me):
    cells = [
        plain("# Sums\n## Question 1: the total", "markdown"),
        answer("total", RIGHT["total"]),
        check("cell-1f3a9c", hidden("assert total([8642]) == 8642, 'Did you add every row?'")),
        plain("**Question 2.** Again.", "markdown"),
        check("cell-77", hidden("n = 8642\nassert total([n]) == n, f'Wanted {n} in all'")),
    ]
    course = Course(me, *LIGHT, cells=cells)
    course.submit("ada", course.blank().write(total="total = len"))
    for options in ([], ["--no-referee"]):
        course.run(*options)
        page = course.feedback("ada")
        assert "Question 1: the total" in page and "Did you add every row?" in page
        assert "Question 2" in page and "Wanted … in all" in page and "8642" not in page
    course.run("--no-referee", "--reveal-tests", "--due", "2020-01-01")
    assert "8642" in course.feedback("ada")


def test_a_student_validates_their_own_notebook(user):
    course = Course(user, *LIGHT)

    def validate(notebook):
        path = course.put("release/hw/mine.ipynb", notebook)
        process = user.run("validate", path, *LIGHT)
        assert json.loads(path.read_text()) == notebook
        return process.returncode, process.stdout

    status, report = validate(course.solved())
    assert status == 0 and "3 of 3 visible tests passed" in report and "Warning" not in report

    notebook = course.blank().write(double="double = abs", setup="numbers = [1]")
    notebook.add("setup", "input()").add("total_test", notebook.cell("total_test"))
    status, report = validate(notebook)
    assert status == 1 and "FAILED  Homework (double_test): AssertionError" in report
    for warning in ("setup (cell 2) has been edited", "total (cell 6) has not", "appears 2 times"):
        assert warning in report
    assert "StdinNotImplementedError" in report

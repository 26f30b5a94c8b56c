"""A teacher's round: release, validate, grade, mark by hand, grade again and export."""

import csv
import glob
import json
import os
import pty
import shutil
import signal
import subprocess

import pytest
from support.course import HOMEWORK, LIGHT, Course, answer, check, given, plain
from support.notebook import read
from support.processes import children, descendants, is_running
from support.user import ORDINARY_UID, User, wait_until

WRONG = "def total(xs):\n    return 0"
MARK = (
    "UPDATE grade SET manual_score = ? WHERE cell_id IN (SELECT id FROM base_cell WHERE name = ?)"
)


@pytest.fixture
def course(me):
    return Course(me, *LIGHT)


def test_a_release_has_no_solution_hidden_test_or_mark_scheme(course):
    release = course.path / "release/hw"
    sources = {cell.id: cell.source for cell in read(release / "hw.ipynb").cells}
    assert (
        sources["double"] == "def double(x):\n    # YOUR CODE HERE\n    raise NotImplementedError()"
    )
    assert sources["double_test"] == "assert double(2) == 4"
    assert (sources["why"], sources["style"]) == ("YOUR ANSWER HERE", "Be tidy.")
    assert (release / "numbers.txt").read_text() == "1\n2\n3\n"
    assert not (course.path / "gradebook.db").exists()


@pytest.mark.parametrize(
    ("cells", "complaint"),
    [
        ([answer("a", "# BEGIN SOLUTION\n1")], "cell 1: BEGIN SOLUTION has no END SOLUTION"),
        ([plain("# BEGIN SOLUTION\n1\n# END SOLUTION")], "mark the cell as an answer"),
        ([given("a", "# BEGIN HIDDEN TESTS\n# END HIDDEN TESTS")], "mark the cell as a test"),
        ([check("a", "1"), check("a", "1")], 'cell 2: another cell already has the grade_id "a"'),
        ([check("a", "1", points=-1)], "needs points"),
        ([check("a", "### HASHED AUTOTEST f(1)")], "AUTOTEST lines that were never expanded"),
    ],
)
def test_a_faulty_source_is_refused_and_the_last_release_stays(course, cells, complaint):
    before = course.blank()
    course.set_source(cells)
    for command in ("release", "grade"):
        process = course.user.run(command, course.path, "hw")
        assert process.returncode == 2 and complaint in process.stderr
    assert course.blank() == before


def test_expanded_autotests_are_taken_from_source_with_tests(me):
    course = Course(me, *LIGHT, cells=[answer("x", "x = 1"), check("t", "assert x == 1")])
    course.submit("ada", course.blank().write(x="x = 2"))
    shutil.copytree(course.path / "source", course.path / "source_with_tests")
    course.set_source([answer("x", "x = 1"), check("t", "### AUTOTEST x")])
    assert course.scores() == {"ada": 0}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--student", "nobody"], "there is no submitted/nobody/hw"),
        (["--due", "Friday"], '"Friday" is not a time'),
        (["--late-penalty", "harsh"], '"harsh" is not a late penalty'),
        (["--extension", "ada", "soon"], "the extension for ada"),
        (["--csv", "missing/grades.csv"], "cannot write missing/grades.csv"),
        (["--lms", "missing.csv"], "cannot read missing.csv"),
        (["--dataset", "all=."], "would let students read solutions"),
        (["--dataset", "hw=course/source/hw"], "would let students read solutions"),
    ],
)
def test_a_mistaken_option_is_named_before_anything_is_graded(course, options, complaint):
    course.submit("ada", course.solved())
    assert complaint in course.run(*options, status=2).stderr
    assert not (course.path / "gradebook.db").exists()


def test_a_mistyped_assignment_or_setting_gets_a_suggestion(course):
    assert "source/ has hw" in course.user.run("grade", course.path, "hw1").stderr
    course.put("grading.json", {"assignments": {"hw": {"late_penality": "zero"}}})
    assert "late_penalty" in course.run(status=2).stderr


def test_validation_names_tests_that_the_solution_fails_or_a_blank_passes(course):
    assert "earns every automatic point" in course.run("--validate").stdout
    course.set_source(
        [*HOMEWORK, check("hard", "assert False, 'no'"), check("free", "assert True")]
    )
    report = course.run("--validate", status=1).stdout
    assert "The solution does not pass hard: AssertionError: no" in report
    assert "The blank release earns 1 from free." in report
    assert not (course.path / "gradebook.db").exists()


def test_a_missing_package_stops_the_run_instead_of_giving_everyone_zero(me):
    cells = [given("setup", "import absent"), check("t", "assert absent")]
    course = Course(me, *LIGHT, cells=cells)
    course.submit("ada", course.blank())
    assert "No module named 'absent'" in course.run(status=1).stderr
    assert not (course.path / "autograded").exists()


def test_a_submission_sees_its_files_and_datasets_and_nothing_of_the_course(user):
    course = Course(user, *LIGHT)
    data = user.write(user.work / "shared.txt", "for everyone")
    course.submit("ada", course.solved().add("setup", "open('/tmp/left', 'w').close()"))
    paths = [course.path / name for name in ("source/hw/hw.ipynb", "submitted/ada", "gradebook.db")]
    probe = f"import os\nprint([os.path.exists(p) for p in {[*map(str, paths), '/tmp/left']}])"
    leaked = "str(2 * 8642) in open('hw.ipynb').read()"
    looks = f"print(sorted(os.listdir()), {leaked}, open('/data/d').read())"
    course.submit("eve", course.solved().add("setup", f"{probe}\n{looks}"))
    (course.path / "submitted/eve/hw/key.txt").symlink_to(paths[0])

    results = course.grade("-j", "1", "--dataset", f"d={data}")

    assert all(path.exists() for path in paths)
    assert read(course.path / "autograded/eve/hw/hw.ipynb").cells[2].outputs[
        0
    ].text.splitlines() == [
        "[False, False, False, False]",
        "['hw.ipynb', 'numbers.txt', 'timestamp.txt'] False for everyone",
    ]
    assert [entry["score"] for entry in results.values()] == [7, 7]
    assert "Links and special files were left out" in results["eve"]["notes"]


@pytest.mark.skipif(os.geteuid() != 0, reason="the tests are not running as root")
def test_what_root_writes_belongs_to_the_courses_owner(folder):
    with User(ORDINARY_UID, folder) as teacher:
        course = Course(teacher, *LIGHT)
        course.submit("ada", course.solved().add("setup", "import os\nos.makedirs('a/b')"))
        teacher.identity = {}
        course.release()
        course.run("--csv", course.path / "grades.csv")
        assert (course.path / "autograded/ada/hw/a/b").is_dir()
        assert {path.stat().st_uid for path in course.path.rglob("*")} == {ORDINARY_UID}


def test_the_solution_shows_whether_a_tests_last_value_is_a_score(me):
    cells = [
        answer("f", "def f():\n    return 1"),
        check("score", "f()", 1),
        check("numpy", "import numpy\nnumpy.int64(f() == 1)", 1),
        check("table", "assert f\n{'looks': 'fine'}", 1),
        check("quiet", "f()\n99;", 1),
    ]
    course = Course(me, *LIGHT, cells=cells)
    for student, value in {"none": "None", "negative": "-1"}.items():
        course.submit(student, course.blank().write(f=f"f = lambda: {value}"))
    for entry in course.grade().values():
        outcomes = [question["outcome"] for question in entry["questions"].values()]
        assert outcomes == ["unreadable", "failed", "passed", "passed"]
        assert (entry["score"], entry["status"]) == (2, "needs review")


def test_strict_scores_by_nbgraders_rules(course):
    warns = "import sys\ndef double(x):\n    print('hm', file=sys.stderr)\n    return 2 * x"
    course.submit("warns", course.solved(double=warns))
    quiet = "get_ipython().ast_node_interactivity = 'none'"
    course.submit("quiet", course.solved(total=WRONG).add("setup", quiet))
    assert course.scores("--strict") == {"warns": 5, "quiet": 5}
    assert course.scores() == {"warns": 7, "quiet": 3}


def test_a_submission_that_uses_up_its_time_keeps_what_it_had_earned(course):
    course.submit("ada", course.solved().add("double_test", "import time\ntime.sleep(600)"))
    ada = course.grade("--time-limit", "6", "--timeout", "5m")["ada"]
    assert (ada["score"], ada["status"]) == (2, "needs review")
    assert ada["questions"]["total_test"]["outcome"] == "unrun"


def test_a_rerun_grades_only_what_changed_and_keeps_manual_marks(course):
    def graded_at(student):
        return (course.path / f"autograded/{student}/hw/hw.ipynb").stat().st_mtime_ns

    course.submit("ada", course.solved())
    course.submit("bob", course.solved(total=WRONG))
    assert course.scores() == {"ada": 7, "bob": 3}
    first = graded_at("ada")

    course.sql(MARK, 1.5, "why")
    course.sql("UPDATE comment SET manual_comment = 'Say <more>.'")
    course.submit("bob", course.solved())
    table = course.run().stdout
    assert table.count("8.5 of 10") == 2 and "1 unchanged since the last run" in table
    assert graded_at("ada") == first
    assert "8.5 of 10" in course.feedback("ada") and "Say &lt;more&gt;." in course.feedback("ada")

    course.set_source([*HOMEWORK, check("bonus", "assert double(0) == 0")])
    assert course.scores() == {"ada": 9.5, "bob": 9.5}

    course.set_source([cell for cell in HOMEWORK if cell["id"] != "why"])
    assert "has manual marks" in course.user.run("release", course.path, "hw").stderr


def test_released_tests_stay_in_force_until_the_next_release(course):
    course.submit("ada", course.solved())
    course.put("gradebook.db", "")
    course.release()
    course.set_source([*HOMEWORK, check("bonus", "assert double(0) == 0")])
    process = course.run("--student", "ada")
    assert "has changed since its release" in process.stderr
    assert "7 of 10" in process.stdout and "total_edges" in process.stdout


def test_tests_that_a_release_hid_by_other_delimiters_stay_out_of_the_feedback(me):
    course = Course(me, *LIGHT, cells=[check("t", "# visible\n# SECRET\nassert 8642 == 0")])
    course.put("release/hw/hw.ipynb", course.blank().write(t="# visible"))
    course.submit("ada", course.blank())
    assert course.grade()["ada"]["notes"] == ""
    assert "# visible" in course.feedback("ada") and "8642" not in course.feedback("ada")


def wait_until_begun(scratch):
    """With glob, since Path.glob fails on the folder of a session that ends meanwhile."""
    (begun,) = wait_until(lambda: glob.glob("*/*/workspace/begun", root_dir=scratch))
    return scratch / begun


def test_the_next_run_sweeps_up_what_a_killed_one_left_and_nothing_else(course):
    user = course.user
    scratch = user.mkdir(user.folder / "tmp")
    user.env["TMPDIR"] = str(scratch)
    alike = user.mkdir(scratch / "kernelhost-grade-backup")
    waits = "import time\nopen('begun', 'w').close()\ntime.sleep(600)"
    course.submit("bob", course.solved().add("setup", waits))
    other = shutil.copytree(course.path, user.folder / "other")
    process = user.start("grade", other, "hw", *LIGHT, stdout=subprocess.DEVNULL)
    begun = wait_until_begun(scratch)

    course.submit("bob", course.solved())
    course.grade()
    assert begun.exists(), "a live run's folder was taken"

    family = descendants(process)
    process.kill()
    process.wait()
    wait_until(lambda: not any(map(is_running, family)))
    assert begun.exists()
    course.submit("ada", course.solved())
    course.grade()
    assert list(scratch.iterdir()) == [alike]


def test_ctrl_c_loses_no_finished_work_and_records_none_that_is_unfinished(course):
    course.submit("ada", course.solved())
    waits = "import time\nopen('begun', 'w').close()\ntime.sleep(600)"
    course.submit("bob", course.solved().add("setup", waits))
    scratch = course.user.mkdir(course.user.folder / "tmp")
    ours, theirs = pty.openpty()
    process = course.user.start(
        *("grade", course.path, "hw", *LIGHT, "-j", "1"),
        env={"TMPDIR": str(scratch)},
        stdout=subprocess.DEVNULL,
        stderr=theirs,
        start_new_session=True,
    )
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        shown = b""
        while b"] 1 of 2" not in shown:
            shown += terminal.read(4096)
        wait_until_begun(scratch)
        (worker,) = children(process, "kernelhost")
        assert 0 not in worker.uids()
        assert "another kernelhost" in course.run(status=1).stderr
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 1
        assert b"1 of 2 submissions done and saved" in terminal.read(4096)
    assert course.sql("SELECT student_id FROM submitted_assignment") == [("ada",)]
    assert not list(scratch.iterdir())


def test_later_notebooks_get_the_files_of_earlier_ones_and_a_missing_one_scores_zero(me):
    course = Course(
        me, *LIGHT, cells=[answer("a", "open('out', 'w').write('1');"), check("t", "open('out');")]
    )
    course.set_source(
        [answer("b", "b = open('out').read()"), check("u", "assert b == '1'", 2)], "more"
    )
    course.release()
    for student in ("ada", "bob"):
        course.submit(student, course.blank().write(a="open('out', 'w').write('1')"))
    more = course.blank("more").write(b="b = open('out').read()").add("b", "exit()")
    course.submit("ada", more, "more.ipynb")
    results = course.grade()
    assert [entry["score"] for entry in results.values()] == [3, 1]
    assert "more.ipynb was not handed in" in results["bob"]["notes"]


def test_penalties_extensions_and_every_export_agree(course):
    late = "2026-10-03 01:00:00 UTC"
    for student in ("=cmd|calc", "late", "extended"):
        course.submit(student, course.solved(), timestamp="" if "=" in student else late)
    course.submit("unreadable", "{")
    settings = {"due": "2026-10-02 02:00 Europe/Paris", "extensions": {"extended": "2d"}}
    course.put("grading.json", {"late_penalty": "10%/day", "assignments": {"hw": settings}})
    course.put("gradebook.db", "")
    course.release()
    course.sql("INSERT INTO student VALUES ('late', 'Lee', 'O\"Hara, Jr', NULL, NULL)")
    course.sql("INSERT INTO student (id) VALUES ('absent')")
    canvas = (
        "\ufeffStudent,ID,SIS User ID,SIS Login ID,Section,hw (41),hw2 (42)\r\n"
        "    Points\u00a0Possible,,,,,20.00,5.00\r\n"
        '"O\'Hara\u00a0Jr, Lee",7,,,A,{},1\r\n'
        '"Ex, Tended",8,,extended@school.example,A,{},\r\n'
        '"Un, Readable",9,,unreadable,A,,2\r\n'
    )
    lms = course.put("canvas.csv", canvas.format("", "3"))

    process = course.run(
        *("--csv", "grades.csv", "--gradescope", "scope", "--lms", lms, "--lms-scale"), status=1
    )

    with open(course.user.work / "grades.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    columns = ["student_id", "last_name", "raw_score", "late_submission_penalty", "score", "status"]
    assert [[row[name] for name in columns] for row in rows] == [
        ["'=cmd|calc", "", "7.0", "0.0", "7.0", "graded"],
        ["absent", "", "", "", "", "not submitted"],
        ["extended", "", "7.0", "0.0", "7.0", "graded"],
        ["late", 'O"Hara, Jr', "7.0", "2.0", "5.0", "graded"],
        ["unreadable", "", "", "", "", "not graded"],
    ]
    assert rows[0]["duedate"] == "2026-10-02 00:00:00"
    assert (course.path / "canvas-graded.csv").read_bytes() == canvas.format(10, 14).encode()
    assert "=cmd|calc; enter those grades by hand" in process.stderr

    results = json.loads((course.user.work / "scope/late/results.json").read_text())
    assert results["score"] == 5
    assert [test["visibility"] for test in results["tests"]] == [
        "after_published",
        "visible",
        "after_published",
    ]
    assert not (course.user.work / "scope/unreadable").exists()


def test_a_moodle_worksheet_in_another_language_is_filled_in(course):
    course.submit("Jo Bär_101_assignsubmission_file", course.solved())
    course.submit("twin", course.solved())
    worksheet = (
        "ID;Vollständiger Name;E-Mail-Adresse;Status;Bewertung;Bestwertung\n"
        "Teilnehmer/in101;Jo Bär;jo@school.example;Abgegeben;{};10,00\n"
        "Teilnehmer/in102;A;twin@school.example;Abgegeben;;10,00\n"
        "Teilnehmer/in103;B;twin@other.example;Abgegeben;;10,00\n"
    )
    lms = course.put("moodle.csv", worksheet.format("").encode("utf-16"))
    late = ("--due", "2026-09-30", "--late-penalty", "0.5")
    process = course.run("--lms", lms, "--lms-output", "-", *late)
    assert process.stdout == worksheet.format("6,5")
    assert "twin; enter those grades by hand" in process.stderr

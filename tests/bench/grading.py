"""A class of ordinary pandas submissions. nbgrader is timed on a sample of it, and scaled."""

import shutil
import subprocess
import sys
import time

import psutil
from support.course import Course, answer, check, given, hidden
from support.peers import PATH

from bench.harness import Row, timed

CLASS = 300
SAMPLE = 8  # for nbgrader, which grades one at a time
SMALL = 30

RIGHT = {
    "total": "def total(df):\n    return int(df['mm'].sum())",
    "means": "def means(df):\n    return df.groupby('town')['mm'].mean()",
    "wet": "def wet(df):\n    return df[df['mm'] > 0].reset_index(drop=True)",
}
CELLS = [
    given("setup", "import pandas as pd\nrain = pd.read_csv('rain.csv')"),
    answer("total", RIGHT["total"]),
    check("total_test", "assert total(rain) == 12\n" + hidden("assert total(rain[:1]) == 2"), 2),
    answer("means", RIGHT["means"]),
    check("means_test", "assert means(rain)['a'] == 1"),
    check("means_hidden", hidden("assert means(rain)['b'] == 5"), 2),
    answer("wet", RIGHT["wet"]),
    check("wet_test", "got = wet(rain)\nint(len(got) == 3) + int(got.index.max() == 2)", 2),
]
MISTAKES = [
    {},
    {},
    {},
    {"wet": "def wet(df):\n    return df[df['mm'] > 0]"},
    {"total": "total = len"},
]


def enrol(course, size):
    for name in ("submitted", "autograded", "feedback"):
        shutil.rmtree(course.path / name, ignore_errors=True)
    for n in range(size):
        course.submit(f"s{n:03}", course.blank().write(**RIGHT | MISTAKES[n % len(MISTAKES)]))


def nbgrader(course, *arguments):
    argv = [sys.executable, "-m", "nbgrader", *arguments]
    subprocess.run(
        argv, cwd=course.path, env=course.user.env | PATH, capture_output=True, check=True
    )


def totals(course):
    return course.sql(
        "SELECT a.student_id, total(auto_score) FROM grade g"
        " JOIN submitted_notebook n ON n.id = g.notebook_id"
        " JOIN submitted_assignment a ON a.id = n.assignment_id GROUP BY 1 ORDER BY 1"
    )


def grade(course, *options):
    """Seconds, and the peak memory in MB of the one process that lasts the whole run."""
    start = time.perf_counter()
    argv = ["grade", course.path, "hw", "--python", sys.executable, *options]
    process = course.user.start(*argv, stdout=subprocess.DEVNULL)
    watched, peak = psutil.Process(process.pid), 0
    while process.poll() is None:
        peak = max(peak, watched.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 1e6


def measure(user):
    course = Course(user, cells=CELLS)
    course.put("source/hw/rain.csv", "town,mm\na,2\na,0\nb,4\nb,6\n")
    nbgrader(course, "generate_assignment", "hw", "--force")

    # One submission is timed apart, so that nbgrader's start is charged once and not scaled.
    enrol(course, 1)
    first = timed(lambda: nbgrader(course, "autograde", "hw")) / 1e3
    enrol(course, SAMPLE)
    each = (timed(lambda: nbgrader(course, "autograde", "hw")) / 1e3 - first) / (SAMPLE - 1)
    theirs = first + each * (CLASS - 1)
    agreed = totals(course)

    enrol(course, SMALL)
    _, small = grade(course, "-j", "1")
    serial = totals(course)
    enrol(course, CLASS)
    seconds, large = grade(course)
    parallel = totals(course)
    assert parallel[:SAMPLE] == agreed and parallel[:SMALL] == serial and len(parallel) == CLASS
    assert all(score == serial[n % len(MISTAKES)][1] for n, (_, score) in enumerate(parallel))

    return [
        Row(
            f"{CLASS} submissions (nbgrader: scaled from {SAMPLE})",
            seconds,
            theirs,
            "s",
            "1/25",
            seconds * 25 <= theirs,
            (f"Grading {CLASS} submissions (nbgrader scaled from {SAMPLE})", "nbgrader"),
        ),
        Row(
            f"grader's memory, {CLASS} submissions (peer: ours, {SMALL})",
            large,
            small,
            "MB",
            "flat",
            large <= small * 1.2,
        ),
    ]

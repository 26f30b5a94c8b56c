"""The referee and otter's doctests with the newest IPython, NumPy and pandas."""

import sys

from support.course import Course, plain
from support.styles import STYLE_CELLS, assert_only_the_unfit_are_named

NEWEST = ("--python", sys.executable)


def test_the_same_styles_of_test_go_through_the_referee(me):
    course = Course(me, *NEWEST, "--preload", "pandas,unittest.mock", cells=STYLE_CELLS)
    assert_only_the_unfit_are_named(course.run("--validate").stderr)


def test_a_doctest_in_the_students_kernel_keeps_its_prompts_and_so_can_fail(me):
    course = Course(me, *NEWEST, "--preload", "json", release=False)
    test = {"suites": [{"cases": [{"code": ">>> x\n1"}, {"code": ">>> x\n2"}]}]}
    notebook = {"cells": [plain("x = ...")], "nbformat": 4}
    course.put("source/hw/hw.ipynb", notebook | {"metadata": {"otter": {"tests": {"q": test}}}})
    course.submit("ada", notebook | {"cells": [plain("x = 1")]})
    assert course.scores() == {"ada": 0.5}

"""The marking page in Chromium, worked from the keyboard."""

import sys

import pytest
from selenium.webdriver import ActionChains, Keys
from support.browser import Browser
from support.course import QUICK, Course

SCRIPT = "<img src=x onerror=\"top.document.title='ran'\"><script>top.document.title='ran'</script>"


class Page:
    def __init__(self, browser, marker):
        self.browser, self.marker = browser, marker

    def open(self, question):
        self.browser.get("about:blank")
        self.browser.get(f"{self.marker.url}#question={self.marker.questions.index(question)}")
        self.browser.until(self.answer)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def answer(self):
        script = "return document.getElementById('answer').contentDocument?.body?.innerText"
        return self.browser.execute_script(script)

    def shows(self, selector, text):
        self.browser.until(lambda: text in self.browser.text_of(selector))

    def saved(self, question):
        self.shows("#saving", "Saved")
        return {each["id"]: each["mark"] for each in self.marker.on(question)[1]["students"]}


@pytest.fixture(scope="module")
def course(module_user):
    course = Course(module_user, "--python", sys.executable, *QUICK)
    shows = f"from IPython.display import HTML\nHTML({SCRIPT!r})"
    course.submit("ada", course.solved(why="Ada's reason"))
    course.submit("bob", course.solved(why="Bob's reason"))
    course.submit("eve", course.solved(why=f"Eve's reason {SCRIPT}").add("why", shows))
    course.submit("eve", course.solved(why="Another"), "copy.ipynb")
    course.run()
    course.sql("UPDATE student SET first_name = 'Eve', last_name = ? WHERE id = 'eve'", SCRIPT)
    return course


@pytest.fixture(scope="module")
def page(course):
    with Browser() as browser:
        yield Page(browser, course.mark())


def test_a_question_is_marked_across_the_class_with_a_rubric(page, course):
    page.open("why")
    assert "Ada's reason" in page.answer()
    page.press("a", "Too short", Keys.ENTER, "0,5", Keys.ENTER)
    page.shows("nav", "ada\n1.5")
    page.press("c", "Say why.", Keys.ENTER, "Twice.", Keys.ESCAPE, Keys.ENTER)
    page.browser.until(lambda: "Bob's reason" in page.answer())
    page.press("f", "1", "0", "u", "n", "s", "9", Keys.ENTER)
    assert page.browser.text_of("#left") == "1 of 3 left", "a score above the points was taken"
    page.press(Keys.BACKSPACE, ".25", Keys.ESCAPE)

    page.browser.wait_for(".edit").click()
    page.press(Keys.TAB, "1", Keys.ENTER)
    page.shows("nav", "ada\n1\nbob\n1\n")
    assert page.saved("why")["ada"]["note"] == "Say why.\nTwice."
    assert course.scores() == {"ada": 8, "bob": 8, "eve": 7.25}
    assert "Too short (-1)\nSay why." in course.feedback("ada")


def test_a_students_markup_stays_inert_and_names_can_be_hidden(page, course):
    page.browser.get(course.put("bare.html", SCRIPT).as_uri())
    assert page.browser.title == "ran"
    page.open("why")
    page.press("r")
    page.browser.until(lambda: "Eve's reason" in page.answer())
    assert page.browser.title == "Marking hw" and SCRIPT in page.browser.text_of("#student")

    page.shows("#warnings", "copy.ipynb has other answers")
    page.press("y", "h")
    page.shows("#settle", "Reopen")
    assert page.marker.student("why", "eve")["status"] == "graded"
    assert not {"ada", "bob", "Eve"} & set(page.browser.text_of("body").split())


def test_a_second_marker_is_told_and_chooses_whose_mark_stands(page):
    page.open("style")

    # The page looks for others' marks only while it is visible.
    page.browser.execute_script("Object.defineProperty(document, 'hidden', {value: true})")
    assert page.marker.give("style", "ada", base=0.5, note="Theirs") == 200
    page.press("f")
    page.shows("#trouble", "Someone else has just changed it")
    assert page.saved("style")["ada"]["base"] == 0.5
    page.browser.wait_for("#insist").click()
    assert page.saved("style")["ada"]["base"] == 1

"""From a Canvas or Moodle download to submitted/, and back as feedback."""

import io
import stat
import zipfile

import pytest
from support.course import QUICK, Course, zipped

CANVAS_ROSTER = (
    "Student,ID,SIS User ID,SIS Login ID,Section,hw (41)\n"
    "    Points Possible,,,,,10.00\n"
    '"Lovelace, Ada",11,s1,ada@school.example,A,{}\n'
    '"Lee, Kim",12,s2,kim1,A,{}\n'
    '"Lee, Kim",13,s3,kim2,A,\n'
    '"Student, Test",99,,f00ba4,A,\n'
)
WORKSHEET = (
    "Identifier,Full name,Email address,Status,Grade,Maximum Grade,Last modified (submission)\n"
    'Participant 501,Jo Bär,jo@school.example,Done,{},10.00,"Friday, 2 October 2026, 7:30 PM"\n'
    "Participant 502,Al Away,al@school.example,No submission,,10.00,-\n"
)


@pytest.fixture
def course(me):
    return Course(me, *QUICK)


def collect(course, files, *options, status=0):
    download = course.user.write(course.user.work / "download.zip", zipped(files))
    process = course.user.run("collect", course.path, "hw", download, *options)
    assert process.returncode == status, process.stderr
    return process.stdout + process.stderr


def tree(course, stage="submitted"):
    root = course.path / stage
    return sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())


def test_a_canvas_download_is_graded_and_its_feedback_goes_back(user):
    course = Course(user, *QUICK)
    roster = course.put("canvas.csv", CANVAS_ROSTER.format("", ""))
    inner = zipped({"work\\hw.ipynb": course.solved(), "work\\lib\\helper.py": "x = 1"})
    said = collect(
        course,
        {
            "lovelaceada_11_701_hw-2.ipynb": course.solved(),
            "lovelaceada_11_702_helper-1.py": "x = 1",
            "lovelaceada_11_703_data-1.zip": zipped({"a.csv": "1"}),
            "leekim_LATE_12_704_All.ZIP": zipped({"inner.zip": inner, "__MACOSX/._x": ""}),
            "notes.txt": "",
        },
        *("--roster", roster),
    )
    assert tree(course) == [
        "ada/hw/data-1.zip",
        "ada/hw/helper.py",
        "ada/hw/hw.ipynb",
        "kim1/hw/hw.ipynb",
        "kim1/hw/lib/helper.py",
    ]
    assert "notes.txt does not say whose it is" in said and "does not say when" in said
    assert course.sql("SELECT id, first_name, last_name, lms_user_id FROM student ORDER BY id") == [
        ("ada", "Ada", "Lovelace", "11"),
        ("kim1", "Kim", "Lee", "12"),
        ("kim2", "Kim", "Lee", "13"),
    ]

    late = ("--due", "2026-10-02", "--late-penalty", "1")
    results = course.grade("--feedback-zip", "back.zip", "--lms", roster, *late)
    assert [entry["status"] for entry in results.values()] == [
        "graded",
        "needs review",
        "not submitted",
    ]
    assert "Canvas calls it late" in results["kim1"]["notes"]
    assert (course.path / "canvas-graded.csv").read_text() == CANVAS_ROSTER.format(7, 7)
    with zipfile.ZipFile(user.work / "back.zip") as back:
        ada, kim = back.namelist()
        assert back.read(ada).decode() == course.feedback("ada")
    assert ada.startswith("lovelaceada_11_703_") and kim == "leekim_LATE_12_704_hw-feedback.html"


def test_a_moodle_folder_gets_its_times_from_the_worksheet(course):
    course.put("download/Jo Ba\u0308r_501_assignsubmission_file/hw (1).ipynb", course.solved())
    course.put("download/Jo Ba\u0308r_501_assignsubmission_onlinetext/onlinetext.html", "Sorry")
    worksheet = course.put("moodle.csv", WORKSHEET.format("").encode("utf-8-sig"))
    options = ("--roster", worksheet, "--timezone", "Europe/Paris")
    process = course.user.run("collect", course.path, "hw", course.path / "download", *options)
    assert "al       -                    not in the download" in process.stdout
    assert tree(course) == ["jo/hw/hw.ipynb", "jo/hw/onlinetext.html", "jo/hw/timestamp.txt"]
    assert (
        (course.path / "submitted/jo/hw/timestamp.txt").read_text().startswith("2026-10-02 17:30")
    )

    late = ("--due", "2026-10-02 17:00", "--late-penalty", "1")
    filled = course.run("--lms", worksheet, "--lms-output", "-", "--feedback-zip", "b.zip", *late)
    assert filled.stdout == "\ufeff" + WORKSHEET.format(6)
    with zipfile.ZipFile(course.user.work / "b.zip") as back:
        assert back.namelist() == ["Jo Ba\u0308r_501_assignsubmission_file/hw-feedback.html"]


def test_collecting_again_loses_nothing(course):
    first = {"lovelaceada_11_701_hw.ipynb": "first", "leekim_12_702_hw.ipynb": "kim's"}
    assert "2 new." in collect(course, first)
    course.put("submitted/leekim/hw/hw.ipynb", "mended by hand")

    roster = course.put("canvas.csv", CANVAS_ROSTER)
    second = {"lovelaceada_11_705_hw-1.ipynb": "second"}
    assert "1 resubmitted; 1 unchanged" in collect(course, first | second, "--roster", roster)
    assert "1 older, not taken" in collect(course, first)

    assert tree(course) == ["leekim/hw/hw.ipynb", "lovelaceada/hw/hw.ipynb"]
    assert (course.path / "submitted/leekim/hw/hw.ipynb").read_text() == "mended by hand"
    assert (course.path / "submitted/lovelaceada/hw/hw.ipynb").read_text() == "second"
    assert (course.path / "superseded/lovelaceada/hw-1/hw.ipynb").read_text() == "first"


def test_namesakes_stay_apart_and_times_in_the_archive_are_used_if_they_differ(course):
    def at(name, day):
        return zipfile.ZipInfo(f"{name}_assignsubmission_file_hw.ipynb", (2026, 10, day, 9, 0, 0))

    files = {at("Kim Lee_1", 1): "a", at("Kim Lee_2", 3): "b", at("..\x1b[2J_3", 3): "c"}
    said = collect(course, files, "--timezone", "-0500")
    assert "kim_lee_1  2026-10-01 14:00:00" in said and "kim_lee_2  2026-10-03 14:00:00" in said
    assert "only a roster can tell them apart" in said and "\x1b" not in said
    assert "3 unchanged" in collect(course, files, "--timezone", "-0500")


def test_an_archive_writes_nothing_but_plain_files_in_the_students_folder(user):
    course = Course(user, *QUICK)
    scratch = user.mkdir(user.folder / "tmp")
    user.env["TMPDIR"] = str(scratch)
    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    odd = {
        "hw.ipynb": "{}",
        "../up": "x",
        f"{scratch}/absolute": "x",
        link: "../..",
        "timestamp.txt": "2020-01-01",
    }
    damaged = zipped({"hw.ipynb": "{}", "big": "x" * 100})
    at = zipfile.ZipFile(io.BytesIO(damaged)).getinfo("big").header_offset + 34
    said = collect(
        course,
        {
            "eve_1_2_a.zip": zipped(odd),
            "eve_1_3_timestamp.txt": "2020-01-01",
            "cut_4_5_a.zip": zipped({"hw.ipynb": "{}"})[:40],
            "bad_6_7_a.zip": damaged[:at] + b"\0" + damaged[at + 1 :],
            "../eve_1_9_b": "x",
        },
    )
    assert tree(course) == [
        "bad/hw/a.zip",
        "bad/hw/hw.ipynb",
        "cut/hw/a.zip",
        "eve/hw/a.zip",
        "eve/hw/hw.ipynb",
    ]
    assert said.count("leads out of the folder") == 3 and said.count("not the student's") == 2
    assert "it is a link" in said and "only part of one" in said and "it is damaged" in said
    assert not list(scratch.iterdir())


def test_an_archive_of_too_many_files_is_cut_and_says_so(course):
    many = {"hw.ipynb": "{}"} | {f"data/{i}": "" for i in range(10_000)}
    said = collect(course, {"eve_1_2_a.zip": zipped(many)})
    assert "data/9999 in a.zip was left out: it is past the limit of 10000 files" in said
    assert {"eve/hw/hw.ipynb", "eve/hw/a.zip"} <= set(tree(course))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ([], "no file in it is named as Canvas or Moodle name them"),
        (["--timezone", "Paris"], '"Paris" is not a time zone'),
        (["--roster", "course/source/hw/numbers.txt"], "it has no row of headings"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(course, options, complaint):
    assert complaint in collect(course, {"hw.ipynb": "{}"}, *options, status=2)
    assert sorted(path.name for path in course.path.iterdir()) == ["release", "source"]

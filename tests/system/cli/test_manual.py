"""The guides' examples, with only paths, addresses and placeholders changed.

test_chat_loop.py runs the chat, and peers/test_serve_languages.py the ones that need R or DuckDB.
"""

import csv
import json
import re
import shutil

import pytest
from support.kernel import Kernel
from support.manual import FENCED, configure, example, move_the_default_port, shell
from support.notebook import code, read, shown, write
from support.packages import add_package, make_venv
from support.server import Server, check_schema
from support.user import CHECKOUT, PYTHON

KERNELS = ".local/share/jupyter/kernels"
SALES = "region,amount\nnorth,2\nsouth,\nnorth,4\n"


@pytest.fixture
def sales(me):
    return me.write(me.folder / "sales.csv", SALES)


def spec_in(folder):
    return json.loads((folder / "kernel.json").read_text())


def pick(user, name, **popen):
    """Starts an installed kernelspec, as a front end does."""
    argv = spec_in(user.home / KERNELS / name)["argv"]
    at = argv.index("{connection_file}")
    return Kernel(user, argv=argv[: at - 1] + argv[at + 1 :], **popen)


def complaint(user, script):
    """The output of a script whose last command must end with status 1."""
    return shell(user, script.rstrip() + " 2>&1 && exit 9 || test $? = 1")


def test_an_analyst_installs_a_kernel_and_returns_to_a_checkpoint(me, sales):
    shell(me, example("analysts", "kernelhost check", {"/srv/sales": sales}))
    kernel = pick(me, "kernelhost")
    assert "4 GiB" in kernel.run("%quota").stdout
    kernel.run("import pandas as pd")
    assert kernel.run(example("python-engine", "%checkpoint loaded")).status == "ok"
    for _ in range(2):
        assert kernel.run(example("python-engine", "%rollback loaded")).status == "ok"
        assert kernel.run("dropped = len(frame); frame = None; dropped").value == "2"


def test_an_analyst_runs_a_notebook_in_four_ways(me):
    write(me, code("month = 1", "parameters"), "print('month', month)", name="report.ipynb")
    shell(me, example("reports", "kernelhost run"))
    for name, month in ("report.out", 1), ("report", 1), ("may", 5):
        assert shown(read(me.work / f"{name}.ipynb").cells[-1]) == [f"month {month}\n"]
    assert "month 1" in (me.work / "report.html").read_text()


def test_an_analyst_joins_a_conversation(me):
    server = Server(me)
    server.execute("chat-17", "total = 6")
    swaps = {"http://127.0.0.1:8888": server.url, "CONVERSATION": "chat-17", "jupyter lab": ""}
    shell(me, example("chat-products", "--session", swaps), env=server.env)
    assert pick(me, "chat", env=server.env).run("total += 1; total").value == "7"
    assert server.value("chat-17", "total") == "7"


def test_an_educator_grades_the_example_course_and_grants_an_extension(me):
    def scores():
        rows = csv.DictReader((me.work / "rain.csv").read_text().splitlines())
        return {row["student_id"]: float(row["score"]) for row in rows}

    course = me.folder / "course"
    (me.work / "notebooks").symlink_to(CHECKOUT / "notebooks")
    configure(me, json.dumps({"profiles": {"default": {"preload": "json"}}}))
    commands = example("educators", "kernelhost release", {"/tmp/course": course})
    assert example("educators", "STUDENT  ") in shell(me, commands)
    assert scores() == {"correct": 7, "late": 5, "renamed": 5, "stuck": 5}
    assert "BEGIN SOLUTION" not in (course / "release/rain/rain.ipynb").read_text()

    me.write(course / "grading.json", example("educators", '"extensions"'))
    shell(me, commands.splitlines()[-1])
    assert scores() == {"correct": 7, "late": 6, "renamed": 5, "stuck": 5}


def test_curl_uploads_a_file_runs_two_cells_and_downloads_a_chart(me, sales):
    shutil.copy(sales, me.work / "a.csv")
    swaps = {"127.0.0.1:8888": move_the_default_port(me), "/srv/sales": sales}
    assert '"text/plain":"3"' in shell(me, example("server", "api()", swaps))
    assert (me.work / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_the_result_that_is_shown_fits_the_openapi_document():
    result = json.loads(example("server", '"execution_count"'))
    check_schema(result, {"$ref": "#/components/schemas/Result"})


def test_a_token_is_created_listed_and_revoked_and_its_tenant_has_its_own_limits(me):
    def create(name, **options):
        return server.request("PUT", f"/v1/sessions/{name}", **options).status

    config = json.loads(example("server", '"tenants"', {"0.0.0.0:8888": "127.0.0.1:0"}))
    config["profiles"] = {"small": {"memory": "30G"}}
    server = Server(me, config=config, state=me.home / ".local/state/kernelhost")
    *commands, revoke = example("server", "token create").splitlines()
    token, *listing = shell(me, "\n".join(commands)).splitlines()
    assert [create("a", token=token), create("b", token=token), create("c")] == [201, 429, 201]

    (listed,) = [line.split()[0] for line in listing if "support-bot" in line]
    shell(me, re.sub(r"\w+$", listed, revoke))
    assert create("a", token=token) == 401


def test_a_secret_is_redacted_and_the_policy_holds_a_cell_that_writes(me):
    script = me.write(me.mkdir(me.folder / "policy") / "judge.py", example("governance", "to_csv"))
    asked = me.write(me.folder / "asked.json", "")
    asked.chmod(0o666)
    line = example("governance", "--secret", {"RATES_KEY=... kernelhost serve": ""})
    policy = "--policy", f"tee {asked} | {PYTHON} {script}"
    server = Server(me, *line.split(), *policy, env={"RATES_KEY": "s3cret-value"})
    assert server.value("a", "import os; os.environ['RATES_KEY']") == "'[redacted RATES_KEY]'"
    assert server.execute("a", "df.to_csv('out.csv')")["status"] == "needs_approval"
    shown_question = json.loads(example("governance", '"tenant"'))
    assert json.loads(asked.read_text()).keys() == shown_question.keys()


def test_the_finance_profile_of_the_reference_is_pinned_until_its_packages_change(me, sales):
    site = make_venv(me, me.folder / "finance")
    add_package(site, "ledgers")
    swaps = {"/opt/finance": me.folder / "finance", "/srv/ledger": sales}
    config = configure(me, example("commands", '"profiles"', swaps))
    me.write(me.mkdir(config.parent / "data") / "rates.csv", "1.08")
    me.env["RATES_KEY"] = "s3cret-value"
    write(me, "import os; os.environ['TZ'], open('/data/rates').read()", name="report.ipynb")
    commands = example("governance", "--pin")
    assert "ledgers" in shell(me, commands)
    assert shown(read(me.work / "report.out.ipynb").cells[0]) == ["('Europe/Paris', '1.08')"]
    components = json.loads((me.work / "bom.json").read_text())["components"]
    assert "ledgers" in [each["name"] for each in components]

    add_package(site, "ledgers", "2.0")
    assert "ledgers was 1.0 and is 2.0" in complaint(me, commands.splitlines()[-1])


def test_a_receipt_is_verified_and_a_cell_that_differs_is_named(me):
    commands = example("governance", "--receipt")
    write(me, "import random; random.random()", name="report.ipynb")
    assert "The rerun gave the same results." in shell(me, commands)

    write(me, "1", "2", "import os\nos.urandom(16)", name="report.ipynb")
    said = example("governance", "differs", {"model.fit(X, y)": "import os"})
    assert said in complaint(me, commands)


def test_kernelspecs_are_installed_in_four_ways(me, sales):
    stand_in = {"argv": ["/bin/cat", "{connection_file}"], "display_name": "R", "language": "R"}
    me.write(me.mkdir(me.home / KERNELS / "ir") / "kernel.json", json.dumps(stand_in))
    server = "https://" + move_the_default_port(me)
    swaps = {"/srv/sales": sales, "sudo ": "", "/usr/local": me.folder / "prefix"}
    shell(me, example("commands", "--prefix", swaps | {"https://example.org:8888": server}))
    own, r, remote = (spec_in(me.home / KERNELS / n) for n in ("kernelhost", "jailed-r", "remote"))
    assert f"sales={sales}" in " ".join(own["argv"]) and server in " ".join(remote["argv"])
    assert (r["display_name"], r["language"]) == ("R (jailed)", "R")
    assert spec_in(me.folder / "prefix/share/jupyter/kernels/kernelhost")["language"] == "python"


def test_every_link_between_the_pages_leads_to_a_file_and_a_heading():
    def prose(page):
        return FENCED.sub("", page.read_text())

    def anchors(page):
        headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]

    def resolves(page, path, anchor):
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    pages = [CHECKOUT / "README.md", *CHECKOUT.glob("docs/**/*.md")]
    local = re.compile(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)")
    links = [(page, *link) for page in pages for link in local.findall(prose(page))]
    assert links and [link for link in links if not resolves(*link)] == []

"""Seeds, pins, bills of materials and receipts."""

import hashlib
import json
import random
import subprocess

from support import notebook
from support.packages import add_package, make_venv
from support.user import CHECKOUT

RELEASED = CHECKOUT / "tests/samples/receipts-1"
CHANCE = "import random, numpy; print(random.random(), numpy.random.rand(), {*'abcdefghijkl'})"


def sha256(text):
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def verify(user, *options, status=0):
    process = user.run("verify", "receipt", *options)
    assert process.returncode == status, process.stderr
    return process.stdout + process.stderr


def attest(user, *cells, options=(), status=0):
    source = notebook.write(user, *cells)
    notebook.run(user, source, "--receipt", "receipt", *options, status=status)
    return json.loads((user.work / "receipt").read_text())


def test_a_seed_decides_random_numpy_and_set_order_alike_for_both_engines(me):
    source = notebook.write(me, CHANCE)
    engine, bridge, other = (
        notebook.run(me, source, "--seed", *options).shown[0][0].split(" ", 2)
        for options in ([7], [7, "--kernel", "python3"], [8])
    )
    assert engine == bridge
    assert float(engine[0]) == random.Random(7).random()
    assert all(a != b for a, b in zip(engine, other))


def test_a_pinned_profile_refuses_to_start_after_drift_and_names_it(me):
    site = make_venv(me, me.folder / "venv")
    add_package(site, "mine")
    python = ["--python", me.folder / "venv"]
    pin = me.write(me.folder / "pin", me.run("packages", "--json", *python).stdout)
    digest = json.loads(pin.read_text())["digest"]
    source = notebook.write(me, "1")
    notebook.run(me, source, *python, "--pin", digest)

    add_package(site, "mine", "2.0")
    add_package(site, "newcomer")
    for form in (digest, pin):
        said = notebook.run(me, source, *python, "--pin", form, status=1).process.stderr
        assert "mine was 1.0 and is 2.0, newcomer 1.0 was added" in said


def test_a_bill_of_materials_lists_what_python_itself_finds(me):
    add_package(make_venv(me, me.folder / "venv"), "My_Own", "1.0+local")
    bill = json.loads(me.run("packages", "--cyclonedx", "--python", me.folder / "venv").stdout)
    assert (bill["bomFormat"], bill["specVersion"]) == ("CycloneDX", "1.5")
    assert "pkg:pypi/my-own@1.0%2Blocal" in [c.get("purl") for c in bill["components"]]
    code = (
        "import importlib.metadata as m, re\n"
        "for d in m.distributions(): print(re.sub('[_.]', '-', d.name).lower(), m.version(d.name))"
    )
    python = [me.folder / "venv/bin/python", "-c", code]
    found = subprocess.run(python, env=me.env, cwd=me.work, capture_output=True, text=True).stdout
    listed = {f"{c['name']} {c['version']}" for c in bill["components"] if c["type"] == "library"}
    assert listed == set(found.splitlines())


def test_a_receipt_records_the_run_and_a_rerun_reproduces_it_on_a_copy(user):
    data = user.write(user.folder / "sales.csv", "3,4")
    user.write(user.work / "input.txt", "beside")
    cells = [
        "print(open('/data/sales').read(), open('input.txt').read())",
        "x = 1\n%checkpoint",
        "x = 2",
        "%rollback\nopen('log.txt', 'a').write(str(x)); open('log.txt').read()",
        CHANCE,
    ]
    options = ["--dataset", f"sales={data}", "--seed", "1", "--memory", "1G"]
    receipt = attest(user, *cells, options=options)["receipt"]
    assert [(s["code"], s["status"]) for s in receipt["steps"]] == [(c, "ok") for c in cells]
    assert receipt["datasets"] == [{"name": "sales", "path": str(data), "digest": sha256("3,4")}]
    assert receipt["files"]["log.txt"] == {"size": 1, "digest": sha256("1"), "written": True}
    assert not receipt["files"]["input.txt"]["written"]
    assert receipt["controls"]["memory"] == str(1 << 30)
    assert receipt["usage"]["wall_ms"] > 0

    assert "same results" in verify(user, "--rerun")
    assert (user.work / "log.txt").read_text() == "1"


def test_a_rerun_names_the_first_package_dataset_or_cell_that_differs(me):
    site = make_venv(me, me.folder / "venv")
    add_package(site, "mine")
    data = me.mkdir(me.folder / "data")
    me.write(data / "a", "1")
    options = ["--python", me.folder / "venv", "--dataset", f"sales={data}", "--allow-errors"]
    attest(me, "print('same')", "1/0", "import os\nos.urandom(9)", options=options)
    assert "cell 3 (import os ...) differs" in verify(me, "--rerun", status=1)

    me.write(data / "a", "2")
    assert 'dataset "sales" differs' in verify(me, "--rerun", status=1)
    add_package(site, "mine", "2.0")
    assert "mine was 1.0 and is 2.0" in verify(me, "--rerun", status=1)


def test_a_cached_dataset_digest_is_not_fooled_by_a_change_of_the_same_size(me):
    data = me.mkdir(me.folder / "data")
    me.write(data / "a", "1")
    cache = me.home / ".local/state/kernelhost/digests"
    notebook.run(me, notebook.write(me, "1"), "--dataset", f"a={data}")
    assert not cache.exists()

    def digest():
        return attest(me, "1", options=["--dataset", f"a={data}"])["receipt"]["datasets"][0]

    before = digest()
    assert before["digest"] in next(cache.iterdir()).read_text()
    me.write(data / "a", "2")
    assert digest() != before


def test_only_an_unchanged_receipt_from_a_trusted_key_is_verified_or_rerun(me):
    envelope = attest(me, "print('é')")
    path, state = me.work / "receipt", me.home / ".local/state/kernelhost"
    assert (state / "receipt.key").stat().st_mode & 0o077 == 0
    path.write_text(json.dumps(envelope, sort_keys=True, indent=8))
    assert json.loads(verify(me, "--json"))["verified"]

    body = json.dumps(envelope["receipt"], sort_keys=True, separators=",:", ensure_ascii=False)
    me.write(me.work / "body", "kernelhost receipt 1\n" + body)
    me.write(me.work / "signature", bytes.fromhex(envelope["signature"]))
    openssl = "openssl pkeyutl -verify -pubin -rawin -in body -sigfile signature -inkey".split()
    subprocess.run([*openssl, state / "receipt.pub"], cwd=me.work, check=True)

    theirs = (state / "receipt.pub").rename(me.folder / "theirs.pub")
    assert "no key is trusted" in verify(me, "--rerun", status=1)
    (state / "receipt.key").unlink()
    attest(me, "1")
    path.write_text(json.dumps(envelope))
    assert "its key is not trusted" in verify(me, "--rerun", status=1)
    assert "signature is good" in verify(me, "--key", theirs)

    envelope["receipt"]["steps"][0]["code"] = "print('e')"
    path.write_text(json.dumps(envelope))
    assert "was changed" in verify(me, "--key", theirs, "--rerun", status=1)
    path.write_text(json.dumps(envelope)[:200])
    assert "not valid JSON" in verify(me, status=2)


def test_a_released_receipt_verifies_and_its_digests_mean_what_they_did(me):
    for name in ["report.receipt", "receipt.pub"]:
        me.write(me.work / name, (RELEASED / name).read_bytes())
    done = me.run("verify", "report.receipt", "--key", "receipt.pub")
    assert (done.returncode, "cells run    3" in done.stdout) == (0, True), done.stderr

    old = json.loads((RELEASED / "report.receipt").read_text())["receipt"]
    data = me.write(me.folder / "sales.csv", "3,4")
    options = ["--dataset", f"sales={data}", "--seed", "1", "--allow-errors"]
    new = attest(me, *[step["code"] for step in old["steps"]], options=options)["receipt"]
    assert new["steps"] == old["steps"]
    assert new["datasets"][0]["digest"] == old["datasets"][0]["digest"]
    assert new["controls"].keys() == old["controls"].keys()
    assert new.keys() - {"locale"} == old.keys()


def test_a_released_pin_is_read_and_its_digest_is_still_made_in_the_same_way(me):
    def digest(inventory):
        fields = [inventory["interpreter"]["digest"]]
        for package in inventory["packages"]:
            fields += [f"{package['kind']}/{package['name']}", package["version"]]
        return sha256("".join(f"{len(field)}:{field}" for field in fields))

    pin = me.write(me.folder / "pin", (RELEASED / "packages.pin").read_bytes())
    add_package(make_venv(me, me.folder / "venv"), "newcomer")
    python = ["--python", me.folder / "venv"]
    old, new = json.loads(pin.read_text()), json.loads(me.run("packages", "--json", *python).stdout)
    assert (digest(old), digest(new)) == (old["digest"], new["digest"])
    done = notebook.run(me, notebook.write(me, "1"), *python, "--pin", pin, status=1)
    assert "drifted from its --pin" in done.process.stderr
    assert "no list of the pinned packages" not in done.process.stderr


def test_a_project_is_rerun_from_the_notebook_s_folder_with_its_mounts_and_time_zone(me):
    shared = me.mkdir(me.folder / "shared")
    me.write(shared / "rate", "5")
    for folder in ["data", "notebooks", ".git"]:
        me.mkdir(me.work / folder)
    me.write(me.work / "data/x.csv", "7")
    me.write(me.work / "data/map.gif", "GIF89a")
    source = notebook.write(
        me,
        f"import time; open('../data/x.csv').read(), open('{shared}/rate').read(), time.timezone",
        "display({'text/markdown': '![](../data/map.gif)'}, raw=True)",
        name="notebooks/in.ipynb",
    )
    options = ["--everyday", "--mount", shared, "--allow-tcp", "127.0.0.1:9", "-o", "page.html"]
    done = notebook.run(me, source, *options, "--receipt", "receipt", env={"TZ": "JST-9"})
    assert notebook.shown(done.notebook.cells[0]) == ["('7', '5', -32400)"]
    assert "base64,R0lGODlh" in (me.work / "page.html").read_text()
    controls = json.loads((me.work / "receipt").read_text())["receipt"]["controls"]
    assert (controls["allow-tcp"], controls["mount"]) == (["127.0.0.1:9"], [str(shared)])
    assert "same results." in verify(me, "--rerun")

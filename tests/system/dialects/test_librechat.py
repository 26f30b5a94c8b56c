"""LibreChat's code API on the wire. tests/peers runs its own tools against it."""

import base64
import json
import subprocess
import time

import pytest
from support.forms import FORM, form
from support.server import Server


def openssl(*arguments):
    return subprocess.run(["openssl", *arguments], capture_output=True, check=True).stdout


@pytest.fixture(scope="module")
def keys(module_user):
    paths = [module_user.folder / name for name in ("known.pem", "stranger.pem")]
    for path in paths:
        openssl("genpkey", "-algorithm", "ed25519", "-out", path)
    return paths


@pytest.fixture(scope="module")
def server(module_user, keys):
    public = openssl("pkey", "-in", keys[0], "-pubout").decode().splitlines()[1]
    return Server(module_user, "--librechat-key", f"first:{public}")


def signed(key, **changes):
    def spell(data):
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    claims = {"iss": "librechat", "aud": "codeapi", "sub": "ada", "exp": time.time() + 300}
    text = ".".join(spell(json.dumps(p).encode()) for p in ({"alg": "EdDSA"}, claims | changes))
    key.with_name("text").write_text(text)
    signature = openssl("pkeyutl", "-sign", "-rawin", "-inkey", key, "-in", key.with_name("text"))
    return f"{text}.{spell(signature)}"


def call(server, method, path, user="ada", headers=None, **options):
    headers = {"User-Id": user, **(headers or {})}
    return server.request(method, f"/librechat{path}", headers=headers, **options)


def upload(server, files, token=None, **fields):
    """Returns the files as /exec takes them."""
    made = call(server, "POST", "/upload", headers=FORM, body=form(files, **fields), token=token)
    storage = made.json["storage_session_id"]
    return [
        {"id": each["fileId"], "name": each["filename"], "storage_session_id": storage}
        for each in made.json["files"]
    ]


def run(server, code, lang="py", user="ada", **fields):
    return call(server, "POST", "/exec", user, json={"lang": lang, "code": code, **fields})


def place(file):
    return f"{file['storage_session_id']}/{file['id']}"


def test_code_gets_the_listed_files_and_what_it_makes_can_be_fetched(server):
    big = bytes(range(256)) * 5000
    inputs = upload(server, [("in/big", big), ("note", b"a"), ("empty", b""), ("old", b"")])
    code = """
import os
copy = open('out.bin', 'wb'); copy.write(open('in/big', 'rb').read()[:-9]); copy.write(b'end')
open('note', 'a').write('b'); os.remove('old'); x = 1; print(os.path.getsize('empty'))
"""
    done = run(server, code, files=inputs).json
    files = {each["name"]: each for each in done["files"]}
    assert (done["stdout"], done["stderr"], done["deleted_files"]) == ("0\n", "", ["old"])
    assert files["in/big"] == inputs[0] | {"inherited": True}
    assert files["note"]["modified_from"]["id"] == inputs[1]["id"]
    for file, content in [
        (files["out.bin"], big[:-9] + b"end"),
        (files["note"], b"ab"),
        (inputs[1], b"a"),
    ]:
        assert call(server, "GET", f"/download/{place(file)}").body == content

    again = run(server, "print(open('n').read()); x", files=[files["note"] | {"name": "n"}]).json
    assert (again["stdout"], again["code"]) == ("ab\n", 1) and "NameError" in again["stderr"]
    assert server.request("GET", f"/v1/sessions/librechat-{again['session_id']}").status == 404


def test_files_are_listed_described_and_deleted(server):
    (file,) = upload(server, [("d/a.csv", b"123")])
    storage = file["storage_session_id"]
    assert call(server, "GET", f"/files/{storage}").json == [f"{place(file)}.csv"]
    (listed,) = call(server, "GET", f"/files/{storage}?detail=normalized").json
    assert (listed["name"], listed["size"]) == ("d/a.csv", 3)
    assert call(server, "GET", f"/sessions/{storage}/objects/{file['id']}").json["lastModified"]
    assert call(server, "DELETE", f"/files/{place(file)}").status == 200
    assert call(server, "GET", f"/download/{place(file)}").status == 404
    assert run(server, "1", files=[file]).status == 403


def test_other_languages_and_arguments_run_as_programs(server):
    assert run(server, 'echo "$2"; exit 4', "bash", args=["a", "b c"]).json["stdout"] == "b c\n"
    assert run(server, "import sys; print(sys.argv[1])", args=["a"]).json["stdout"] == "a\n"
    assert run(server, "", "cobol").status == 400


def test_a_user_reaches_an_agents_files_and_no_other_users(server):
    (mine,) = upload(server, [("a", b"1")])
    assert run(server, "1", files=[mine]).status == 200
    assert run(server, "1", user="bob", files=[mine]).status == 403
    for method, path in [("GET", "/download/"), ("DELETE", "/files/")]:
        assert call(server, method, path + place(mine), "bob").status == 403
    (shared,) = upload(server, [("a", b"1")], kind="agent", id="helper")
    for agent, status in [("helper", 200), ("other", 403)]:
        listed = shared | {"kind": "agent", "resource_id": agent}
        assert run(server, "1", user="bob", files=[listed]).status == status
    for name in ["../a", "/a", "a\\b"]:
        assert run(server, "1", files=[mine | {"name": name}]).status == 400
        assert call(server, "POST", "/upload", headers=FORM, body=form([(name, b"")])).status == 400


def test_a_signed_token_names_its_user_and_counts_only_while_it_is_right(server, keys):
    known, stranger = keys
    (file,) = upload(server, [("a", b"1")], token=signed(known))
    for token, status in [
        (signed(known), 200),
        (signed(known, sub="bob"), 403),
        (signed(known, tenant_id="other"), 403),
        (signed(stranger), 401),
        (signed(known, exp=time.time() - 60), 401),
        (signed(known, aud="other"), 401),
        (signed(known).rsplit(".", 1)[0] + ".", 401),
    ]:
        assert call(server, "GET", f"/download/{place(file)}", token=token).status == status
    assert server.request("GET", "/v1/sessions", token=signed(known)).status == 401

"""Filling a state directory without a server, in the formats of the first release."""

import hashlib
import json
import shutil
import uuid

from support.user import CHECKOUT

SAMPLE = CHECKOUT / "tests/samples/state-1"


def _owned_like(state, *paths):
    owner = state.stat()
    for path in paths:
        shutil.chown(path, owner.st_uid, owner.st_gid)


def add_sessions(state, names, tenant="default"):
    """Ended sessions, oldest first."""
    record = json.loads(next(SAMPLE.glob("sessions/*/record.json")).read_text())
    for number, name in enumerate(names):
        folder = state / "sessions" / str(uuid.uuid4())
        (folder / "workspace").mkdir(parents=True)
        own = {"name": name, "tenant": tenant, "created": record["created"] + number}
        (folder / "record.json").write_text(json.dumps(record | own))
        _owned_like(state, folder, *folder.iterdir())


def add_tokens(state, secrets):
    token = json.loads((SAMPLE / "tokens/first").read_text())
    for secret in secrets:
        digest = hashlib.sha256(secret.encode()).hexdigest()
        (state / "tokens" / digest[:16]).write_text(json.dumps(token | {"sha256": digest}))


def folder_of(server, name):
    return (
        server.state / "sessions" / server.request("GET", f"/v1/sessions/{name}").json["kernel_id"]
    )

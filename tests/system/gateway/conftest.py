import uuid

import pytest
from support.serving import shared_server


@pytest.fixture(scope="module")
def server():
    with shared_server() as running:
        yield running


@pytest.fixture
def name(server):
    """Of a session that does not exist yet, and is deleted after the test."""
    fresh = uuid.uuid4().hex[:12]
    yield fresh
    server.request("DELETE", f"/v1/sessions/{fresh}")

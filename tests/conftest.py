import os
import signal

import pytest
from support.faults import Faults
from support.user import ORDINARY_UID, User, lasting_user, scratch_folder

# A shell's background job ignores Ctrl-C, and whatever the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def folder():
    with scratch_folder() as path:
        yield path


@pytest.fixture(params=["root", "ordinary"])
def user(request, folder):
    """Runs the test once as root and once as an ordinary user."""
    if request.param == "root" and os.geteuid() != 0:
        pytest.skip("the tests are not running as root")
    with User(0 if request.param == "root" else ORDINARY_UID, folder) as made:
        yield made


@pytest.fixture
def me(folder):
    """Whoever runs the tests, for behaviour that does not depend on privilege."""
    with User(os.geteuid(), folder) as made:
        yield made


@pytest.fixture(scope="module")
def module_user():
    """As `me`, for a kernel or a server that a module's tests share."""
    with lasting_user() as made:
        yield made


@pytest.fixture(scope="module")
def faults(module_user):
    return Faults(module_user.folder)

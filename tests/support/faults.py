"""Makes a write of stored state go wrong, through tests/preload/faults.c."""

import http.client
import os

from support.preload import Preload

FULL, EIO, KILL = 1, 2, 3
FAULTS = {"full": FULL, "eio": EIO, "kill": KILL}
KILLED = 137  # the exit status


class Faults(Preload):
    def __init__(self, folder):
        super().__init__("faults", folder)

    def arm(self, folder, fault=0, at=0):
        """Counts the writes to that folder's filesystem afresh."""
        self.set(0, fault, at, folder.stat().st_dev)

    def disarm(self):
        self.set(0, 0, 0, 0)

    @property
    def writes(self):
        return self.number(0)

    @property
    def victim(self):
        """The call that had the chosen number, if one has been made."""
        return self.text(after=4)


def spread(writes, fault, about):
    """The numbers of about so many of the writes, or of as many as $FAULTS says."""
    stride = max(writes // int(os.environ.get("FAULTS", about)), 1)
    return range(1 + fault % stride, writes + 1, stride)


def start_if_killed(server):
    """Returns whether it had been."""
    try:
        server.request("GET", "/healthz")
    except (ConnectionError, http.client.HTTPException):
        assert server.process.wait() == KILLED, server.log
        server.start()
        return True
    return False

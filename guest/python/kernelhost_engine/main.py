"""From a new interpreter to a serving engine."""

from __future__ import annotations

import os
import signal
import sys

from .link import Link

FIRST_SOCKET = 3  # from init, or for a template from the launcher


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    role, arguments = sys.argv[1:2], sys.argv[2:]
    del sys.argv[1:]
    try:
        from .engine import Engine
        from .kernel import run_startup_file
    except ModuleNotFoundError as error:
        sys.exit(
            f"{sys.executable} has no module {error.name}. Install ipykernel there, "
            "or name another Python with --python."
        )

    engine = Engine(Link())
    if role == ["template"]:
        from . import template

        handoff = template.serve(engine, arguments, FIRST_SOCKET)  # returns only in a fork
    else:
        run_startup_file(engine.shell)
        handoff = FIRST_SOCKET

    engine.link.attach(handoff)
    engine.run(arguments[0] if role == ["heir"] else None)
    if engine.link.in_child:
        os._exit(0)

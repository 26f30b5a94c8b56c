"""The user's IPython configuration, start-up files and history, as ipykernel would find them."""

from __future__ import annotations

import os
import sqlite3
from contextlib import closing, suppress
from typing import Any

from IPython.core.application import BaseIPythonApplication
from IPython.core.history import HistoryAccessor
from IPython.core.shellapp import InteractiveShellApp

BEGIN_SESSION = "INSERT INTO sessions VALUES (NULL, datetime('now', 'localtime'), NULL, NULL, '')"


class IPKernelApp(BaseIPythonApplication, InteractiveShellApp):
    """Has the name of ipykernel's own, so that the same sections of a configuration apply."""

    name = "ipython-kernel"

    def init_crash_handler(self) -> None:
        """The engine has its own ways of failing."""


def apply(shell: Any) -> None:
    app = IPKernelApp(log=shell.kernel.log)
    app.initialize([])
    app.config.pop("HistoryManager", None)  # the engine's stays in memory
    app.config.pop("HistoryAccessor", None)
    app.exec_PYTHONSTARTUP = False  # it has run
    app.shell = shell
    for configurable in list(shell.configurables):
        configurable.update_config(app.config)
    if os.environ["KERNELHOST_OWN_HOME"] == "lasting":
        _keep_history(shell, os.path.join(shell.profile_dir.location, "history.sqlite"))
    app.init_gui_pylab()
    app.init_extensions()
    app.init_code()


def _keep_history(shell: Any, path: str) -> None:
    """IPython's own way holds a thread and an open database, and a checkpoint can have neither."""
    history = shell.history_manager
    try:
        accessor = HistoryAccessor(hist_file=path)  # makes the tables, and closes when collected
        with closing(accessor.db) as past:
            with past:
                number = past.execute(BEGIN_SESSION).lastrowid
            past.backup(history.db)
    except sqlite3.Error as error:
        shell.kernel.log.warning("history will not be kept in %s: %s", path, error)
        return
    history.session_number = number
    store_inputs = history.store_inputs

    def store_inputs_and_save(line: int, source: str, raw: str | None = None) -> None:
        store_inputs(line, source, raw)
        row = number, line, source.rstrip("\n"), (raw or source).rstrip("\n")
        with suppress(sqlite3.Error, UnicodeError), closing(sqlite3.connect(path, 1)) as file, file:
            file.execute("PRAGMA synchronous = OFF")
            file.execute("INSERT OR REPLACE INTO history VALUES (?, ?, ?, ?)", row)

    history.store_inputs = store_inputs_and_save

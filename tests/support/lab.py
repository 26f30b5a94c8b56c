"""A real JupyterLab server, and its notebook page in a browser."""

import contextlib
import json
import sys
import uuid

from support.user import wait_until

SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
}
CONTEXT = "jupyterapp.shell.currentWidget?.sessionContext"


class Lab:
    """`jupyter lab OPTIONS` in the user's working folder; it ends with the user's context."""

    def __init__(self, user, browser, *options, env=None):
        self.user, self.browser, self.token = user, browser, uuid.uuid4().hex
        runtime = user.mkdir(user.folder / f"lab-{self.token[:8]}")
        for plugin, values in SETTINGS.items():
            path = runtime / "settings" / f"{plugin.replace(':', '/')}.jupyterlab-settings"
            user.write(user.mkdir(path.parent) / path.name, json.dumps(values))
        self.log_file = runtime / "log"
        with self.log_file.open("wb") as log:
            self.process = user.spawn(
                [
                    *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
                    *("--ip=127.0.0.1", "--port=0", f"--IdentityProvider.token={self.token}"),
                    *("--expose-app-in-browser", "--LabApp.extension_manager=readonly"),
                    "--ServerApp.jpserver_extensions=jupyter_lsp=False",
                    *options,
                ],
                env={
                    "JUPYTER_RUNTIME_DIR": str(runtime),
                    "JUPYTERLAB_SETTINGS_DIR": str(runtime / "settings"),
                    **(env or {}),
                },
                stdout=log,
                stderr=log,
            )
        self.url = wait_until(lambda: self._address(runtime), 120)

    def _address(self, runtime):
        assert self.process.poll() is None, self.log
        # The file is written after the log says so, and not in one step.
        with contextlib.suppress(StopIteration, json.JSONDecodeError):
            if "is running at" in self.log:
                return json.loads(next(runtime.glob("jpserver-*.json")).read_text())["url"]
        return None

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def open(self, name):
        """Shows a notebook of the working folder, and waits until its kernel is idle."""
        if self.browser.current_url.startswith(self.url):
            self.command("docmanager:open", path=name)
        else:
            self.browser.get(f"{self.url}lab/tree/{name}?token={self.token}")
        ready = f"{CONTEXT}?.path == arguments[0] && {CONTEXT}.session?.kernel?.status == 'idle'"
        script = f"return !!window.jupyterapp && {ready}"
        self.browser.until(lambda: self.browser.execute_script(script, name))

    def command(self, name, **arguments):
        """Does what the menu item or button with that command does."""
        self.browser.execute_script("jupyterapp.commands.execute(...arguments)", name, arguments)

    def start(self, index):
        """Selects a cell, counting from 0, and runs it."""
        script = "jupyterapp.shell.currentWidget.content.activeCellIndex = arguments[0]"
        self.browser.execute_script(script, index)
        self.command("notebook:run-cell")

    def wait_until_quiet(self):
        """Until page and kernel have exchanged no message for two seconds."""
        self.browser.execute_async_script(f"""
            const done = arguments[0];
            let timer = setTimeout(done, 2000);
            {CONTEXT}.session.kernel.anyMessage.connect(() => {{
                clearTimeout(timer);
                timer = setTimeout(done, 2000);
            }});
        """)

    def outputs(self, index):
        """A CSS selector for a cell's outputs in the notebook that is showing."""
        cell = f".jp-Cell[data-windowed-list-index='{index}']"
        return f".jp-NotebookPanel:not(.lm-mod-hidden) {cell} .jp-OutputArea"

    def wait_for_text(self, index, text):
        self.browser.until(lambda: text in self.browser.text_of(self.outputs(index)))
        return self.browser.text_of(self.outputs(index))

"""Sets a Python kernel up for %pip, --seed and hints about the jail.

It runs as PYTHONSTARTUP, under ipykernel and the Python engine alike, and leaves no name behind.
"""


def _kernelhost_seed() -> None:
    import os

    if seed := os.environ.pop("KERNELHOST_SEED", None):
        import importlib.util
        import random
        import sys

        if importlib.util.find_spec("numpy"):
            importlib.import_module("numpy.random").seed(int(seed))
        random.seed(int(seed))
        if shell := "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
            shell.enable_tip = False  # which every kernel_info would draw from `random`


def _kernelhost_packages() -> None:
    """Points pip at the session's own space, or has %pip say why it cannot install."""
    import importlib
    import os
    import re
    import shlex
    import site
    import sys
    from typing import Any

    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None:
        return  # a plain interpreter, started by a cell

    from IPython.core.error import UsageError

    space = os.environ.get("KERNELHOST_PACKAGES")
    if not space:
        pip = shell.find_line_magic("pip")
        advice = (
            "This session has nowhere to install packages from. Start kernelhost with "
            "--wheels DIR for a folder of wheels, or --allow-host for a package index."
        )

        def needs_source(line: str) -> bool:
            return "install" in line.split() and "--no-index" not in line.split()

        def guarded_pip(line: str) -> None:
            if needs_source(line):
                raise UsageError(advice)
            pip(line)

        def explain_failure(result: Any) -> None:
            """`!pip` is left to run, since a package that is there already is no failure."""
            if shell.user_ns.get("_exit_code") and result:
                commands = re.findall(r"(?m)^\s*!.*\bpip[\d.]* .*", result.info.raw_cell)
                if any(map(needs_source, commands)):
                    print(advice, file=sys.stderr)

        shell.register_magic_function(guarded_pip, "line", "pip")
        shell.events.register("post_run_cell", explain_failure)
        return

    folder = os.path.join(space, "lib", "python{}.{}".format(*sys.version_info), "site-packages")

    in_venv = sys.prefix != sys.base_prefix

    def direct_pip() -> None:
        """--user lets pip shadow a shared package, except in a venv."""
        inherited = [site.USER_SITE] if site.USER_SITE in sys.path else []
        if site.ENABLE_USER_SITE and not in_venv:
            os.environ.update(PYTHONUSERBASE=space, PIP_USER="1", PIP_BREAK_SYSTEM_PACKAGES="1")
        else:
            os.environ["PIP_PREFIX"] = space
        search = [folder, os.environ.get("PYTHONPATH"), *inherited]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, search))
        os.environ["PATH"] += f"{os.pathsep}{space}/bin"

    def find_new_packages() -> None:
        # Done at the first cell, not at start-up, when a template has no session's variables.
        if folder not in sys.path:
            direct_pip()
            shared = (i for i, path in enumerate(sys.path) if path.endswith("-packages"))
            sys.path.insert(next(shared, len(sys.path)), folder)
            site.addsitedir(folder)
        importlib.invalidate_caches()

    def installing_pip(line: str) -> None:
        """Unlike IPython's own, it does not advise a restart, and a failure fails the cell."""
        # pip would uninstall an older version from the venv, unless it takes that to be elsewhere.
        run = "runpy.run_module('pip', None, '__main__', True)"
        elsewhere = f"import runpy, sys; sys.prefix = {space!r}; {run}"
        start = ["-c", elsewhere] if in_venv and "install" in line.split() else ["-m", "pip"]
        shell.system(f"{shlex.join([sys.executable, *start])} {line}")
        importlib.invalidate_caches()
        if shell.user_ns.get("_exit_code"):
            raise UsageError("pip failed; its reasons are above.")
        site.addsitedir(folder)

    shell.events.register("pre_execute", find_new_packages)
    shell.register_magic_function(installing_pip, "line", "pip")


def _kernelhost_hints() -> None:
    import runpy
    import sys

    if shell := "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
        runpy.run_path("/run/kernelhost/hints.py")["install"](shell)


_kernelhost_packages()
_kernelhost_hints()
_kernelhost_seed()
del _kernelhost_packages, _kernelhost_hints, _kernelhost_seed

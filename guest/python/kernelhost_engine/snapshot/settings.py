"""The state of an interpreter that is no variable, and that later cells depend on all the same."""

from __future__ import annotations

import importlib
import linecache
import os
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any, Callable, NamedTuple

SHELL_TRAITS = "ast_node_interactivity", "automagic", "xmode"


def surroundings(engine: Any, secrets: list[str]) -> dict[str, Any]:
    """Plain data, for what must be in place before any variable is loaded.

    Of the environment and the path it has only what cells changed. The rest is the next kernel's.
    """
    shell, first = engine.shell, engine.first_environment
    hidden = [first[name] for name in secrets if first.get(name)]
    changed = {
        name: value
        for name in {*os.environ, *first}
        if (value := os.environ.get(name)) != first.get(name)
        and not any(secret in (value or "") for secret in hidden)
    }
    try:
        folder = os.getcwd()
    except FileNotFoundError:
        folder = shell.starting_dir
    path = list(map(str, sys.path))
    # IPython up to 8.5 dates its cells, and keeps a list of them. Without a date they last anyway.
    dated = getattr(linecache, "_ipython_cache", {})
    cells = {name: (size, None, *rest) for name, (size, _, *rest) in dated.items()}
    sources = {**linecache.cache, **cells}.items()
    return {
        "folder": folder,
        "environment": changed,
        "zone": time.tzname,
        "path": [(at, each) for at, each in enumerate(path) if each not in engine.first_path],
        "modules": [name for name, module in list(sys.modules.items()) if _is_imported(module)],
        "extensions": list(shell.extension_manager.loaded),
        "recursion": sys.getrecursionlimit(),
        "sources": {name: entry for name, entry in sources if entry[1:2] == (None,)},
        "cell_numbers": dict(getattr(shell.compile, "_filename_map", {})),
    }


def _is_imported(module: Any) -> bool:
    """Asks nothing of a lazy module, which that would load."""
    with suppress(AttributeError):
        return object.__getattribute__(module, "__dict__").get("__spec__") is not None
    return False


def restore_surroundings(shell: Any, saved: dict[str, Any]) -> None:
    with suppress(OSError):
        os.chdir(saved["folder"])
    for name, value in saved["environment"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if time.tzname != saved["zone"]:
        time.tzset()
    for position, entry in saved["path"]:
        if entry not in sys.path:
            sys.path.insert(position, entry)
    importlib.invalidate_caches()
    # Also those that no variable names: `import a.b` leaves only `a`, and some register things.
    for name in saved["modules"]:
        if name not in sys.modules:
            with suppress(Exception, SystemExit):
                importlib.import_module(name)
    for name in saved["extensions"]:
        with suppress(Exception):
            shell.extension_manager.load_extension(name)
    sys.setrecursionlimit(saved["recursion"])
    linecache.cache.update(saved["sources"])
    getattr(shell.compile, "_filename_map", {}).update(saved["cell_numbers"])


def _pandas_options(pandas: Any, _: Any) -> dict[str, Any]:
    config = pandas._config.config
    known = config._registered_options.items()
    values = (
        (name, option, reduce(getitem, name.split("."), config._global_config))
        for name, option in known
    )
    return {name: value for name, option, value in values if value is not option.defval}


def _set_pandas_options(pandas: Any, _: Any, options: dict[str, Any]) -> None:
    for name in {*_pandas_options(pandas, _), *options}:
        with suppress(KeyError):  # it is gone from this release
            pandas.set_option(name, options[name]) if name in options else pandas.reset_option(name)


def _plot_settings(matplotlib: Any, _: Any) -> tuple[Any, ...]:
    parameters = dict(dict.items(matplotlib.rcParams))
    backend = parameters.pop("backend", None)
    is_started = getattr(sys.modules.get("matplotlib.pyplot"), "_backend_mod", None) is not None
    colours = sys.modules[
        "matplotlib.colors"
    ].colorConverter.colors  # seaborn changes "b" and so on
    codes = {code: colours[code] for code in "bgrcmyk"}
    return backend if isinstance(backend, str) else None, is_started, parameters, codes


def _set_plot_settings(matplotlib: Any, _: Any, saved: tuple[Any, ...]) -> None:
    backend, is_started, parameters, codes = saved
    if is_started:  # first, since the inline backend sets parameters of its own as it starts
        importlib.import_module("matplotlib.pyplot").switch_backend(backend)
    elif backend:
        matplotlib.rcParams["backend"] = backend
    known = {name: value for name, value in parameters.items() if name in matplotlib.rcParams}
    dict.update(matplotlib.rcParams, known)
    for code, colour in codes.items():
        sys.modules["matplotlib.colors"].colorConverter.colors[code] = colour


def _open_figures(pyplot: Any, _: Any) -> list[Any]:
    """The current one is last."""
    managers = sys.modules["matplotlib._pylab_helpers"].Gcf.get_all_fig_managers()
    return [manager.canvas.figure for manager in managers]


def _set_open_figures(pyplot: Any, _: Any, figures: list[Any]) -> None:
    for figure in _open_figures(pyplot, _):
        if figure not in figures:
            pyplot.close(figure)
    for figure in figures:
        pyplot.figure(figure.number)


def _display_settings(_: Any, shell: Any) -> tuple[Any, ...]:
    plain = shell.display_formatter.formatters["text/plain"]
    inline = sys.modules.get("matplotlib_inline.config")
    formats = inline and inline.InlineBackend.instance().figure_formats
    return {name: getattr(shell, name) for name in SHELL_TRAITS}, plain.float_precision, formats


def _set_display_settings(_: Any, shell: Any, saved: tuple[Any, ...]) -> None:
    traits, precision, formats = saved
    for name, value in traits.items():
        setattr(shell, name, value)
    shell.display_formatter.formatters["text/plain"].float_precision = precision
    if formats:
        backend = importlib.import_module("matplotlib_inline.config").InlineBackend
        backend.instance().figure_formats = formats


def _own_magics(_: Any, shell: Any) -> list[tuple[Any, ...]]:
    return [
        (function, kind, name)
        for kind, magics in shell.magics_manager.magics.items()
        for name, function in magics.items()
        if getattr(function, "__module__", None) == "__main__"
    ]


def _set_own_magics(_: Any, shell: Any, magics: list[tuple[Any, ...]]) -> None:
    for function, kind, name in magics:
        shell.magics_manager.magics[kind][name] = function


def _set_warnings(_: Any, __: Any, filters: list[Any]) -> None:
    warnings.resetwarnings()
    warnings.filters.extend(filters)  # type: ignore[attr-defined]


def _set_numpy_settings(numpy: Any, _: Any, saved: tuple[Any, Any]) -> None:
    printing, errors = saved
    numpy.set_printoptions(
        **{name: printing[name] for name in numpy.get_printoptions().keys() & printing}
    )
    numpy.seterr(**errors)


class Setting(NamedTuple):
    module: str  # it has a value only once this is imported
    get: Callable[[Any, Any], Any]  # from the module and the shell
    set: Callable[[Any, Any, Any], Any]


def _through(module: str, getter: str, setter: str) -> Setting:
    return Setting(
        module, lambda m, _: getattr(m, getter)(), lambda m, _, value: getattr(m, setter)(value)
    )


# In the order in which they are put back. The names are shown if one cannot be.
SETTINGS = {
    "random state": _through("random", "getstate", "setstate"),
    "NumPy's random state": _through("numpy.random", "get_state", "set_state"),
    "PyTorch's random state": _through("torch", "get_rng_state", "set_rng_state"),
    "decimal context": _through("decimal", "getcontext", "setcontext"),
    "display settings": Setting("sys", _display_settings, _set_display_settings),
    "NumPy's settings": Setting(
        "numpy", lambda m, _: (m.get_printoptions(), m.geterr()), _set_numpy_settings
    ),
    "pandas options": Setting("pandas", _pandas_options, _set_pandas_options),
    "matplotlib's settings": Setting("matplotlib", _plot_settings, _set_plot_settings),
    "open figures": Setting("matplotlib.pyplot", _open_figures, _set_open_figures),
    "scikit-learn's settings": Setting(
        "sklearn", lambda m, _: m.get_config(), lambda m, _, value: m.set_config(**value)
    ),
    "DuckDB's default connection": Setting(
        "duckdb", lambda m, _: m.default_connection(), lambda *_: None
    ),
    "magics": Setting("sys", _own_magics, _set_own_magics),
    "warning filters": Setting("warnings", lambda m, _: list(m.filters), _set_warnings),
}


def present() -> Iterator[tuple[str, Setting]]:
    return ((name, each) for name, each in SETTINGS.items() if sys.modules.get(each.module))

"""Variables that C libraries read as they are loaded, which in a template was too early.

The sizes of thread pools can still be set when the session imports the library. Others cannot.
"""

from __future__ import annotations

import ctypes
import os
import re
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import NamedTuple


class Pool(NamedTuple):
    package: str
    library: str  # a pattern for its file
    variables: tuple[str, ...]  # the first that is set counts
    setters: tuple[str, ...]


OPENBLAS = (
    ("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS"),
    tuple(f"{a}openblas_set_num_threads{b}" for a in ("", "scipy_") for b in ("", "64_")),
)
POOLS = (
    Pool("numpy", r"(?<!scipy\.libs)/lib\w*openblas", *OPENBLAS),
    Pool("numpy", "/libmkl_rt", ("MKL_NUM_THREADS", "OMP_NUM_THREADS"), ("MKL_Set_Num_Threads",)),
    Pool("numpy", "/libblis", ("BLIS_NUM_THREADS",), ("bli_thread_set_num_threads",)),
    Pool("scipy", r"scipy\.libs/lib\w*openblas", *OPENBLAS),
    Pool("sklearn", "/lib[gi]?omp", ("OMP_NUM_THREADS",), ("omp_set_num_threads",)),
)

# By the package that loads the library.
FIXED = {
    "numpy": re.compile("(OPENBLAS|GOTO|MKL|BLIS|NPY)_(?!NUM_THREADS)"),
    "sklearn": re.compile("(OMP|GOMP|KMP)_(?!NUM_THREADS)"),
    "pyarrow": re.compile("(ARROW|JE_ARROW|MIMALLOC)_"),
}


class NativeSettings:
    def __init__(self) -> None:
        self._then = dict(os.environ)

    def _changed(self) -> list[str]:
        return [name for name, _ in self._then.items() ^ os.environ.items()]

    def fixed_and_changed(self) -> bool:
        return any(fixed.match(name) for name in self._changed() for fixed in FIXED.values())

    def apply(self, imported: Mapping[str, ModuleType]) -> None:
        if numexpr := imported.get("numexpr"):
            numexpr.interpreter._set_num_threads(numexpr.nthreads)  # see stop_pools
        if not any(package in imported for package in ("scipy", *FIXED)):
            return
        changed = set(self._changed())
        for pool in POOLS:
            if pool.package in imported and changed.intersection(pool.variables):
                _resize(pool)
        if "pyarrow" in imported and "OMP_NUM_THREADS" in changed:
            imported["pyarrow"].set_cpu_count(_threads(("OMP_NUM_THREADS",)))
        for package in FIXED.keys() & imported.keys():
            for name in sorted(filter(FIXED[package].match, changed)):
                print(
                    f"{name} has no effect, as {package} was loaded before this session began. "
                    "Set it when the session is created, or with --env.",
                    file=sys.stderr,
                )


def stop_pools() -> None:
    """numexpr starts threads as it is imported, and knows a fork only by its process id."""
    if numexpr := sys.modules.get("numexpr"):
        numexpr.interpreter._set_num_threads(1)


def _threads(variables: tuple[str, ...]) -> int:
    values = (os.environ.get(name, "").partition(",")[0].strip() for name in variables)
    counts = (int(value) for value in values if value.isdecimal() and int(value))
    return next(counts, len(os.sched_getaffinity(0)))


def _resize(pool: Pool) -> None:
    with open("/proc/self/maps") as maps:
        paths = {row.split(None, 5)[-1].strip() for row in maps if re.search(pool.library, row)}
    count = _threads(pool.variables)
    if pool.package != "sklearn":  # a BLAS starts no more threads than there are processors
        count = min(count, len(os.sched_getaffinity(0)))
    for path in paths:
        library = ctypes.CDLL(path, os.RTLD_NOLOAD)
        for setter in filter(None, (getattr(library, name, None) for name in pool.setters)):
            setter(count)

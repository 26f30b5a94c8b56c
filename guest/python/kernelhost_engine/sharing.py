"""Keeps a template's pages shared. Each page that a fork writes to costs a fault and a copy."""

from __future__ import annotations

import ctypes
import gc
import mmap
import os
import sys
from types import CodeType

MAX_PLUGS = 100_000  # of one size

# From this count on, the low half of a reference count means "immortal" (PEP 683).
IMMORTAL_FROM = 2**31

MADV_COLLAPSE = 25  # since Linux 6.1
HUGE_PAGE = 2 * 2**20


def settle_memory() -> None:
    """The last thing a template does before it forks."""
    gc.collect()
    if _has_immortal_objects() and os.environ.get("KERNELHOST_IMMORTAL") != "0":
        _make_all_immortal()
    gc.freeze()  # the collector writes to every object that it visits
    _plug_holes()
    _use_huge_pages()


def _has_immortal_objects() -> bool:
    """The trick writes to the interpreter's own fields, so it runs only where it is tested."""
    return (
        sys.implementation.name == "cpython"
        and sys.version_info[:2] == (3, 12)
        and not sys.abiflags
        and (sys.byteorder, sys.maxsize) == ("little", 2**63 - 1)
    )


def _make_all_immortal() -> None:
    """Python does not count references to an immortal object, so using one writes nothing.

    Nothing is lost, as modules and all they hold last as long as the process anyway.
    """
    immortal = ctypes.c_uint32.from_address(id(None)).value
    words = ctypes.cast(4, ctypes.POINTER(ctypes.c_uint32))  # ctypes will not index from NULL
    found = gc.get_objects()
    while found:
        fresh = []
        for item in found:
            if sys.getrefcount(item) < IMMORTAL_FROM:
                words[id(item) // 4 - 1] = immortal
                fresh.append(item)
        found = gc.get_referents(*fresh)
        found += {id(type(item)): type(item) for item in fresh}.values()
        for code in (item for item in fresh if type(item) is CodeType):  # which gc does not enter
            found += (code.co_consts, code.co_names, code.co_filename, code.co_name)


def _plug_holes() -> None:
    """Takes and never frees the small gaps that start-up left between objects.

    A fork would otherwise put its first objects there, and copy a shared page for each. Now they
    lie side by side on new pages.
    """
    for allocate, sizes in (
        (ctypes.pythonapi["PyObject_Malloc"], range(512, 0, -16)),
        (ctypes.CDLL(None)["malloc"], (2048, 1024, 512, 256, 128, 64, 24)),
    ):
        allocate.argtypes, allocate.restype = (ctypes.c_size_t,), ctypes.c_size_t
        for size in sizes:
            unbroken = last = 0
            for _ in range(MAX_PLUGS):
                address = allocate(size)
                unbroken = unbroken + size if 0 < address - last <= size + 16 else 0
                last = address
                if unbroken >= 2 * mmap.PAGESIZE:
                    break


def _use_huge_pages() -> None:
    """A fork then copies one entry of the page table for each 2 MiB, in place of 512.

    A write still copies only the small page that it falls on. Linux is free to decline.
    """
    libc = ctypes.CDLL(None)
    libc.madvise.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int)
    libc.mincore.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_char_p)
    present = ctypes.create_string_buffer(HUGE_PAGE // mmap.PAGESIZE)
    with open("/proc/self/maps") as maps:
        rows = [row.split() for row in maps]
    heaps = [row[0] for row in rows if row[1] == "rw-p" and row[5:] in ([], ["[heap]"])]
    for span in heaps:
        start, end = (int(address, 16) for address in span.split("-"))
        for page in range(start + -start % HUGE_PAGE, end - HUGE_PAGE + 1, HUGE_PAGE):
            if libc.mincore(page, HUGE_PAGE, present) == 0:
                if present.raw.count(0) < len(present) / 2:
                    libc.madvise(page, HUGE_PAGE, MADV_COLLAPSE)

"""The bytes of an image.

A blob is a run of bytes: the pickle stream, or a large buffer. It is kept as extents of packs. Each
image brings one new pack and borrows the rest from its base, the image before it, so only what has
changed is written. A large blob is loaded by mapping its extents privately: nothing is copied, and
sessions that loaded the same pack share each page until they write to it.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import re
import weakref
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, Callable, NamedTuple

CHUNK = 64 * 2**10  # the unit of change, and a multiple of every size of page
MAPPED_MIN = 2**20  # a process may have only so many mappings
MAX_EXTENTS = 512  # of one blob
MAX_PACKS = 128  # that one image borrows from
MAX_WASTE = 8 * 2**20  # of a borrowed pack, unless most of it is in use
PROBES, PROBE_SIZE = 5, 256

MAP_FIXED = 0x10
PAGE_PRESENT, PAGE_SWAPPED, PAGE_OF_FILE = 0x80, 0x40, 0x20  # in a pagemap entry's top byte
WAS_WRITTEN = bytes(
    bool(bits & PAGE_SWAPPED or bits & (PAGE_PRESENT | PAGE_OF_FILE) == PAGE_PRESENT)
    for bits in range(256)
)

# Pack, offset and size. A pack of --prepare goes by its full path, since it stays where it is.
Extent = tuple[str, int, int]


class Blob(NamedTuple):
    size: int
    extents: list[Extent]
    probes: list[int]  # checksums of samples, to recognise the buffer after a change


_mmap = ctypes.CDLL(None, use_errno=True).mmap
_mmap.restype = ctypes.c_void_p
_mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]

_mapped: dict[int, Blob] = {}  # by address, for as long as the mapping lives


def address_of(view: memoryview) -> int:
    description = (ctypes.c_void_p * 16)()  # a Py_buffer, whose first member is the address
    ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(view), description, 0)
    address = description[0] or 0
    ctypes.pythonapi.PyBuffer_Release(description)
    return address


def _part(extents: list[Extent], start: int, end: int) -> Iterator[Extent]:
    for pack, offset, size in extents:
        if end <= 0:
            return
        if start < size:
            skipped = max(start, 0)
            yield pack, offset + skipped, min(end, size) - skipped
        start, end = start - size, end - size


class Packs:
    """The packs in one folder."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._open: dict[str, int] = {}

    def close(self) -> None:
        while self._open:
            os.close(self._open.popitem()[1])

    def _descriptor(self, pack: str) -> int:
        if pack not in self._open:
            self._open[pack] = os.open(os.path.join(self.folder, pack), os.O_RDONLY)
        return self._open[pack]

    def size(self, pack: str) -> int:
        return os.fstat(self._descriptor(pack)).st_size

    def read(self, extents: list[Extent]) -> bytearray:
        data = bytearray(sum(size for _, _, size in extents))
        rest = memoryview(data)
        for pack, offset, size in extents:
            if os.preadv(self._descriptor(pack), [rest[:size]], offset) != size:
                raise EOFError("a part of the image is cut short")
            rest = rest[size:]
        return data

    def map(self, blob: Blob) -> mmap.mmap:
        region = mmap.mmap(-1, blob.size, mmap.MAP_PRIVATE)
        address = start = address_of(memoryview(region))
        for pack, offset, size in blob.extents:
            if offset + size > self.size(pack):  # which would be a SIGBUS in some later cell
                raise EOFError("a part of the image is cut short")
            access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | MAP_FIXED
            if _mmap(address, size, access, flags, self._descriptor(pack), offset) != address:
                raise MemoryError(os.strerror(ctypes.get_errno()))
            address += size
        _mapped[start] = blob
        weakref.finalize(region, _mapped.pop, start)
        return region

    def load(self, blob: Blob) -> Any:
        return self.map(blob) if blob.size >= MAPPED_MIN else self.read(blob.extents)


def _probes(view: memoryview) -> list[int]:
    step = max(len(view) - PROBE_SIZE, 0) // (PROBES - 1)
    return [zlib.crc32(view[i * step : i * step + PROBE_SIZE]) for i in range(PROBES)]


def _unwritten_runs(address: int, size: int) -> Iterator[tuple[int, int]]:
    """The chunks of a private mapping that still are the file's, as Linux tells."""
    pages = -(-size // mmap.PAGESIZE)
    try:
        with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
            entries = os.pread(pagemap.fileno(), 8 * pages, 8 * (address // mmap.PAGESIZE))
    except OSError:
        return
    for run in re.finditer(b"\0+", entries[7::8].translate(WAS_WRITTEN)):
        start = -(-run.start() * mmap.PAGESIZE // CHUNK) * CHUNK
        end = size if run.end() == pages else run.end() * mmap.PAGESIZE // CHUNK * CHUNK
        if start < end:
            yield start, end


class PackWriter:
    """Appends to the new pack what the base does not have."""

    def __init__(
        self, name: str, send: Callable[[Any], None], base: Packs, blobs: list[Blob]
    ) -> None:
        self.name, self.base = name, base
        self._send = send
        self._size = 0
        self._by_probe = {
            (blob.size, *probe): blob for blob in blobs for probe in enumerate(blob.probes)
        }
        use: Counter[str] = Counter()
        for blob in blobs:
            for pack, _, size in blob.extents:
                use[pack] += size
        self._worth_keeping = {
            pack
            for pack, used in use.most_common(MAX_PACKS)
            if base.size(pack) - used <= max(used, MAX_WASTE)
        }

    def can_borrow(self, extents: list[Extent]) -> bool:
        return all(pack in self._worth_keeping or os.path.isabs(pack) for pack, _, _ in extents)

    def append(self, view: memoryview) -> Extent:
        extent = self.name, self._size, len(view)
        padding = -len(view) % mmap.PAGESIZE
        self._send(view)
        self._send(bytes(padding))
        self._size += len(view) + padding
        return extent

    def add(self, view: memoryview) -> Blob:
        probes = _probes(view)
        alike = [self._by_probe.get((len(view), *probe)) for probe in enumerate(probes)]
        writer = BlobWriter(self, max(filter(None, alike), key=alike.count, default=None))
        loaded = _mapped.get(address := address_of(view))
        if loaded and loaded.size == len(view):
            for start, end in _unwritten_runs(address, loaded.size):
                writer.write(view[writer.size : start])
                writer.borrow(list(_part(loaded.extents, start, end)))
        writer.write(view[writer.size :])
        return writer.finish(probes)


class BlobWriter:
    """A file to write one blob to. It borrows each chunk that `earlier` has in the same place."""

    def __init__(self, pack: PackWriter, earlier: Blob | None) -> None:
        self.size = 0
        self._pack = pack
        self._earlier = earlier or Blob(0, [], [])
        self._extents: list[Extent] = []
        self._stored = 0
        self._tail = bytearray()  # less than a chunk

    def write(self, data: Any) -> None:
        view = memoryview(data).cast("B")
        self.size += len(view)
        if self._tail:
            missing = CHUNK - len(self._tail)
            self._tail += view[:missing]
            view = view[missing:]
            if len(self._tail) < CHUNK:
                return
            self._store(memoryview(self._tail))
        whole = len(view) - len(view) % CHUNK
        self._store(view[:whole])
        self._tail = bytearray(view[whole:])

    def borrow(self, extents: list[Extent]) -> None:
        """Takes them as the next bytes, if it may."""
        if self._may_borrow(extents):
            self._extend(extents)
            self.size = self._stored

    def finish(self, probes: list[int]) -> Blob:
        self._store(memoryview(self._tail))
        return Blob(self.size, self._extents, probes)

    def _may_borrow(self, extents: list[Extent]) -> bool:
        return len(self._extents) + len(extents) < MAX_EXTENTS and self._pack.can_borrow(extents)

    def _store(self, view: memoryview) -> None:
        while view and self._stored < self._earlier.size:
            chunk, view = view[:CHUNK], view[CHUNK:]
            old = list(_part(self._earlier.extents, self._stored, self._stored + len(chunk)))
            same = self._may_borrow(old) and self._pack.base.read(old) == chunk
            self._extend(old if same else [self._pack.append(chunk)])
        if view:
            self._extend([self._pack.append(view)])

    def _extend(self, extents: list[Extent]) -> None:
        for pack, offset, size in extents:
            self._stored += size
            last_pack, last_offset, last_size = self._extents[-1] if self._extents else ("", 0, 0)
            if (last_pack, last_offset + last_size) == (pack, offset):
                self._extents[-1] = pack, last_offset, last_size + size
            else:
                self._extents.append((pack, offset, size))

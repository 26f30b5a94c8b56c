"""Builds a library of tests/preload, and steers it through the file that it maps."""

import mmap
import struct
import subprocess

from support.user import CHECKOUT

PLAN_SIZE = 4096


class Preload:
    def __init__(self, name, folder):
        library = folder / f"{name}.so"
        source = CHECKOUT / "tests" / "preload" / f"{name}.c"
        flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE", "-iquote", CHECKOUT]
        subprocess.run(["cc", *flags, "-o", library, source], check=True)
        library.chmod(0o755)
        with open(f"{library}.plan", "w+b") as file:
            file.truncate(PLAN_SIZE)
            self.plan = mmap.mmap(file.fileno(), PLAN_SIZE)
        library.with_suffix(".so.plan").chmod(0o666)
        self.env = {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}

    def set(self, *numbers, text=""):
        """A plan is some 64-bit numbers and then a string."""
        data = struct.pack(f"{len(numbers)}Q", *numbers) + text.encode() + b"\0"
        self.plan[: len(data)] = data

    def number(self, index):
        return struct.unpack_from("Q", self.plan, 8 * index)[0]

    def text(self, after):
        return self.plan[8 * after :].partition(b"\0")[0].decode()

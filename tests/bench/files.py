"""A cell beside 100,000 files against one beside none. Each result lists the files that changed."""

from statistics import median

from bench.harness import Row, timed
from bench.server import start_ours
from bench.turns import execute

MAKE = """
import os
for folder in range(100):
    os.mkdir(str(folder))
    for file in range(1000):
        open(f"{folder}/{file}", "w").close()
"""
CELLS = {"A cell": "1 + 1", "A cell that writes a file": "open('out.txt', 'w').write('a')"}


def measure(user):
    api = start_ours(user, "--preload", "none", "--disk", "2G", "--timeout", "5m")
    execute(api, "many", MAKE)
    for title, code in CELLS.items():
        rounds = [
            [
                timed(lambda name=name, code=code: execute(api, name, code))
                for name in ("many", "none")
            ]
            for _ in range(300)
        ]
        many, none = map(median, zip(*rounds))
        yield Row(
            f"{title} beside 100,000 files, and none", many, none, "ms", "2x", many <= 2 * none
        )

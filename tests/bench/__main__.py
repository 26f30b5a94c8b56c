"""Runs each area's benchmarks against its peer, and prints a Markdown table for each."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

import psutil
from support.user import PROGRAM, User

from bench.chart import draw, figure

HERE = Path(__file__).parent
CHART = PROGRAM.with_name("bench.svg")
AREAS = sorted(p.stem for p in HERE.glob("*.py") if "\ndef measure(" in p.read_text())
GROUPS = {
    "all": [*AREAS, "turns.debian", "snapshots.conversations"],
    "headlines": ["turns", "prepared", "server", "grading"],
}


def show(row):
    ratio = "-"
    if row.peer and row.ours:
        ratio = (
            f"{row.ours / row.peer:.3g}x"
            if row.ours >= row.peer
            else f"1/{row.peer / row.ours:.3g}"
        )
    cells = row.name, figure(row.ours, row.unit), figure(row.peer, row.unit), ratio
    print(f"| {' | '.join(cells)} |", flush=True)


def stolen_share(before, after):
    """Of the CPU time that this machine wanted, the part that a hypervisor gave to others."""
    kinds = ("user", "nice", "system", "irq", "softirq", "steal")
    wanted = sum(getattr(after, kind) - getattr(before, kind) for kind in kinds)
    return (after.steal - before.steal) / wanted


def main(areas):
    headlines = []
    for area in areas:
        module, _, function = area.partition(".")
        print(f"\n{area}\n\n| | kernelhost | Peer | Ratio |\n|---|---|---|---|", flush=True)
        measure = getattr(importlib.import_module(f"bench.{module}"), function or "measure")
        before, rows = psutil.cpu_times(), []
        with tempfile.TemporaryDirectory(prefix="kh-") as folder:
            os.chmod(folder, 0o755)
            with User(os.geteuid(), Path(folder)) as user:
                for row in measure(user):
                    show(row)
                    rows.append(row)
        headlines += [row for row in rows if row.headline]
        print()
        for row in filter(lambda row: row.target, rows):
            print(f"{'met' if row.met else 'MISSED'} ({row.target}): {row.name}")
        print(f"steal time: {stolen_share(before, psutil.cpu_times()):.0%}", flush=True)
    if headlines:
        CHART.write_text(draw(headlines))
        print(f"The chart is in {CHART}")


main([area for name in sys.argv[1:] or ["all"] for area in GROUPS.get(name, [name])])

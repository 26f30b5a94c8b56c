"""The text of %quota."""

from __future__ import annotations

from typing import Any


def size_text(count: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB", "TiB"):
        if count < 1024 or unit == "TiB":
            break
        count /= 1024
    return f"{round(count, 1):g} {unit}"


def _duration(seconds: float) -> str:
    for unit, length in (("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{round(seconds / length, 1):g} {unit}"
    return f"{round(seconds, 1):g} s"


_count = "{:g}".format

# The label, the limit's name and form, and the usage's.
ROWS = (
    ("memory", "memory", size_text, "memory", size_text),
    ("CPUs", "cpus", _count, "cpu_seconds", _duration),
    ("processes", "pids", _count, "pids", _count),
    ("disk", "disk", size_text, "disk", size_text),
    ("output per cell", "max_output", size_text, None, size_text),
    ("time per cell", "timeout", _duration, None, _duration),
    ("idle time", "idle_timeout", _duration, None, _duration),
    ("lifetime", "lifetime", _duration, None, _duration),
)


def describe(session: dict[str, Any], checkpoints: list[dict[str, Any]]) -> str:
    """`session` is the supervisor's usage_reply."""
    lines = [f"{'':17}{'used':12}limit"]
    for label, limit_name, limit_form, usage_name, usage_form in ROWS:
        limit = session["limits"].get(limit_name)
        used = usage_form(session["usage"][usage_name]) if usage_name else ""
        note = " (best effort)" if limit and limit_name in session["best_effort"] else ""
        lines.append(f"{label:17}{used:12}{limit_form(limit) if limit else 'none'}{note}")
    datasets = ", ".join(f"/data/{name}" for name in session["datasets"])
    lines += ["", f"datasets: {datasets or 'none'}"]
    if checkpoints:
        sizes = (f"{each['name']} ({size_text(each['size'])})" for each in checkpoints)
        lines.append(f"checkpoints: {', '.join(sizes)}")
    return "\n".join(lines)

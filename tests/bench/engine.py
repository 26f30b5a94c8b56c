"""The Python engine against unjailed ipykernel on the same Python."""

import json
import sys
import time
from statistics import median

from bench.harness import LeanKernel, Row, timed

IPYKERNEL = [sys.executable, "-m", "ipykernel_launcher"]
PRINTS = "for n in range(10_000): print(n, flush=True)"


def faster(name, ours, peer, times):
    return Row(name, ours, peer, "ms", f"{times}x faster", ours * times <= peer)


def first_result(user, argv, code):
    """Returns the milliseconds from starting a kernel to its answer, and the kernel."""
    start = time.perf_counter()
    kernel = LeanKernel(user, argv)
    kernel.run(code)
    return (time.perf_counter() - start) * 1e3, kernel


def printing(kernel):
    contents = []
    took = timed(lambda: contents.extend(kernel.run(PRINTS)))
    text = "".join(json.loads(content).get("text", "") for content in contents)
    assert text.split() == [str(n) for n in range(10_000)]
    return took


def in_turn(measure_one, kernels, rounds):
    """Alternates, so that a change in the machine's load falls on both."""
    samples = [[measure_one(kernel) for kernel in kernels] for _ in range(rounds)]
    return [median(column) for column in zip(*samples)]


def measure(user):
    both = [[user.program, "kernel", "--python", sys.executable], IPYKERNEL]

    def start(argv):
        took, kernel = first_result(user, argv, "1")
        kernel.close()
        return took

    ours, peer = in_turn(start, both, 5)
    yield Row("Cold start of a kernel", ours, peer, "ms", "no slower", ours <= peer)

    def round_trip(kernel):
        return median(timed(lambda: kernel.run("1+1")) for _ in range(100))

    kernels = [LeanKernel(user, argv) for argv in both]
    yield faster("Round trip of `1+1` over ZeroMQ", *in_turn(round_trip, kernels, 5), 7)
    yield faster("10,000 flushed prints, none lost", *in_turn(printing, kernels, 3), 20)
    for kernel in kernels:
        kernel.close()

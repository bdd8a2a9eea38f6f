"""Timing, memory, and the lines of the table."""

import resource
import sys
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def timed(work: Callable[[], Any], repeats: int = 5) -> tuple[float, Any]:
    """The median time of `repeats` calls after a first (fewer after 5 s), and the result."""
    result, times = work(), list[float]()
    while len(times) < repeats and sum(times) < 5:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def once(work: Callable[[], Any]) -> tuple[float, Any]:
    """For work that is long, or whose result is kept for the next call."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def peak_bytes(work: Callable[[], Any]) -> int:
    """The most that Python and NumPy held at once, beyond what they held before."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def process_peak_bytes() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux that figure starts from the parent's peak.
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def require_agreement(what: str, difference: Any, limit: float) -> None:
    largest = float(np.max(np.abs(difference)))
    if not largest <= limit:
        raise SystemExit(f"{what}: the answers differ by {largest:.3g}, more than {limit}.")


def seconds(value: float) -> str:
    return f"{value:.3g} s" if value >= 0.1 else f"{1e3 * value:.3g} ms"


def line(
    work: str, ours: str, against: str, result: str, target: str = "", met: bool = True
) -> str:
    verdict = ("yes" if met else "**no**") if target else ""
    return f"| {work} | {ours} | {against} | {result} | {target} | {verdict} |"


def faster(work: str, ours: float, peers: dict[str, float], target: float) -> str:
    """Against the fastest of the peers; all their times go to standard error."""
    print(work, {name: seconds(value) for name, value in peers.items()}, file=sys.stderr)
    name = min(peers, key=peers.__getitem__)
    ratio = peers[name] / ours
    against, result = f"{name}, {seconds(peers[name])}", f"{ratio:,.1f}× as fast"
    return line(work, seconds(ours), against, result, f"{target:g}×", ratio >= target)


def within(work: str, ours: float, name: str, other: float, target: float) -> str:
    against, result = f"{name}, {seconds(other)}", f"{ours / other:.1f}× as long"
    return line(work, seconds(ours), against, result, f"within {target:g}×", ours / other <= target)

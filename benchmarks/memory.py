"""The whole stack's peak memory, as `firstlight up` runs it, for a million simulated flows and for ten million."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.figures import figure, scaled
from benchmarks.upload import FLOWS, upload, warm_stack, write_week
from tests.stack import Stack


def main() -> None:
    seconds = []
    for flows in (scaled(FLOWS), scaled(10 * FLOWS)):
        with TemporaryDirectory() as scratch, warm_stack() as stack, ThreadPoolExecutor(1) as pool:
            file, peak = write_week(Path(scratch, "week.csv"), flows), 0.0
            figure("idle", gigabytes(stack), "GB")
            uploading = pool.submit(upload, stack, file)
            while not uploading.done():
                peak = max(peak, gigabytes(stack))
                time.sleep(0.5)
            seconds.append(uploading.result().seconds)
            figure(f"peak while learning and scoring {flows:,} flows", peak, "GB", f"in {seconds[-1]:.0f} s")
    figure("time for ten times the flows", seconds[1] / seconds[0], "times")


def gigabytes(stack: Stack) -> float:
    """Proportional set size, which counts a page that processes share only once."""
    total = 0
    for process in stack.processes():
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 1e9

"""Tuning malloc and the garbage collector for work that takes and frees the same few megabytes over and over."""

import atexit
import ctypes
import gc
import sys

# By their numbers in malloc.h. Left as they are, a tenth of scoring's time goes on page faults.
_SETTINGS = {
    -1: 64 << 20,  # M_TRIM_THRESHOLD
    -2: 64 << 20,  # M_TOP_PAD
    -3: 32 << 20,  # M_MMAP_THRESHOLD
    -8: 2,  # M_ARENA_MAX: an arena for each thread would hold on to freed tables
}


def keep_freed_memory() -> None:
    if sys.platform == "linux":
        for setting in _SETTINGS.items():
            ctypes.CDLL(None).mallopt(*setting)


def collect_rarely() -> None:
    """Each full collection visits all of torch's objects. Not for workers, where it would leave tables uncollected."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)

"""Using a machine's cores without changing any result."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def one_thread() -> Iterator[int]:
    """Yields the number of threads that were allowed.

    These operations are too small to share out, and OpenMP's threads spin while they wait for each other: on a busy
    machine, two of them were many times slower than one.
    """
    allowed = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield allowed
    finally:
        torch.set_num_threads(allowed)


def spread(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Share out whole items among the allowed threads."""
    with one_thread() as allowed:
        if min(allowed, len(items)) < 2:
            return [work(item) for item in items]
        with ThreadPoolExecutor(allowed, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            return list(pool.map(work, items))


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Make each item in another thread, while the one before it is in use."""
    with ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(torch.get_num_threads(),)) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item

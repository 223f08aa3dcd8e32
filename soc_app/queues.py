"""The work queues, and the share of a machine that each one's worker takes."""

import os
from dataclasses import dataclass

_NUMERIC = ("torch", "numba")


@dataclass(frozen=True)
class Share:
    processes: int
    threads: int
    niceness: int = 0
    libraries: tuple[str, ...] = ()  # imported before the fork, so that its processes share them
    rests: bool = False  # each job gets a new process, so that an idle one holds no memory


def shares(cores: int) -> dict[str, Share]:
    # A second scoring process lets one chunk be scored while another is stored. Each costs about 0.6 GB.
    scorers = max(2, cores // 4)
    return {
        "scoring": Share(
            processes=scorers, threads=max(1, cores // scorers), niceness=3, libraries=(*_NUMERIC, "lightgbm")
        ),
        # Two, so that a long search does not keep a new source from learning its baseline.
        "training": Share(
            processes=2, threads=min(cores, 8), niceness=6, libraries=(*_NUMERIC, "torch._dynamo"), rests=True
        ),
        "interactive": Share(processes=1, threads=min(cores, 2), libraries=(*_NUMERIC, "captum.attr")),
        "upkeep": Share(processes=2, threads=1),
    }


QUEUES = tuple(shares(cores=1))


def limit_threads(threads: int) -> None:
    """Call it before the numeric libraries load, which is when they read these."""
    for library in ("OMP", "MKL", "OPENBLAS", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = str(threads)
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # spinning threads would take cores from the other workers

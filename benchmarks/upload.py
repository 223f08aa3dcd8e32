"""A million flows, from the start of the upload to stored scores and alerts, beside the plain baseline."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import psutil

from benchmarks.baseline import beside_baseline
from benchmarks.figures import sample, scaled
from detection.engine.readers import read_flows
from detection.engine.readers.export import ISO_TIME
from detection.engine.simulation import office_week
from tests.stack import Stack, running_stack

FLOWS = 1_000_000
BASELINE_FLOWS = 30_000
FLOWS_PER_PERSON = 950  # a low estimate, for a simulated week

_IDLE_FOR = """
SELECT CASE WHEN count(*) = count(finished_at) THEN now() - max(finished_at) END
FROM (SELECT finished_at FROM detection_batch UNION ALL SELECT finished_at FROM detection_job) AS work
"""


@dataclass(frozen=True)
class Upload:
    source: int
    seconds: float


def week_of(flows: int, seed: int = 0) -> Iterator[pl.DataFrame]:
    for day in office_week(seed, staff=flows // FLOWS_PER_PERSON + 1):
        yield day.head(flows)
        flows -= min(flows, len(day))


def write_week(path: Path, flows: int) -> Path:
    with path.open("wb") as file:
        for number, day in enumerate(week_of(flows)):
            day.write_csv(file, include_header=not number, datetime_format=ISO_TIME)
    return path


@contextmanager
def warm_stack() -> Iterator[Stack]:
    """As `firstlight up` runs by default, once it has compiled its kernels."""
    with running_stack(FIRSTLIGHT_WARM_UP="1") as stack:
        with suppress(FileNotFoundError, psutil.NoSuchProcess):
            stack.service("warm-up").wait()
        yield stack


def learned_model(stack: Stack, folder: Path, flows: int) -> int:
    """A baseline from all over the clean Monday of such an office. Learning it also warms the workers."""
    monday = next(week_of(flows, seed=1))
    hosts = monday["src_ip"].unique().sort().sample(fraction=min(1, BASELINE_FLOWS / len(monday)), seed=0)
    monday.filter(pl.col("src_ip").is_in(hosts.to_list())).write_parquet(folder / "monday")
    return model_of(stack, folder / "monday")


def model_of(stack: Stack, file: Path) -> int:
    return int(stack.sql("SELECT model_id FROM detection_source WHERE id = %s", upload(stack, file).source)[0][0])


def upload(stack: Stack, file: Path, model: int | None = None) -> Upload:
    """Into a new source, until every flow is stored and every open alert is explained."""
    api = stack.api()
    source = api.new_source(f"{file.name} {time.time_ns()}")
    stack.sql("UPDATE detection_source SET kind = 'capture', model_id = %s WHERE id = %s", model, source)
    started = time.perf_counter()
    batch = api.upload(source, file)
    with stack.connect() as connection:
        # The time that was overslept is taken off.
        while (idle := connection.execute(_IDLE_FOR).fetchall()[0][0]) is None:
            time.sleep(0.5)
        seconds = time.perf_counter() - started
    state = api.finished(batch)
    assert state["status"] == "done", state
    return Upload(source, seconds - idle.total_seconds())


def write_replayed(path: Path, real: Path, flows: int) -> Path:
    """A real log over and over, each time after the last."""
    log = pl.concat(read_flows(real))
    span = log.select(pl.col("start").max() - pl.col("start").min()).item()
    turns = (log.with_columns(pl.col("start") + turn * span) for turn in range(flows // len(log) + 1))
    pl.concat(turns).head(flows).write_csv(path, datetime_format=ISO_TIME)
    return path


def main() -> None:
    flows = scaled(FLOWS)
    with TemporaryDirectory() as scratch, warm_stack() as stack:

        def measure(name: str, file: Path, model: int | None) -> None:
            def seconds() -> float:
                done = upload(stack, file, model)
                assert stack.sql("SELECT count(*) FROM detection_flow WHERE source_id = %s", done.source) == [(flows,)]
                return done.seconds

            beside_baseline(name, flows, seconds)

        week = write_week(Path(scratch, "week.csv"), flows)
        measure("a simulated week, with a model", week, learned_model(stack, Path(scratch), flows))
        measure("the same, learning from the file first", week, None)
        real = sample("data/uwf-benign.csv.gz")
        replayed = write_replayed(Path(scratch, "real.csv"), real, flows)
        measure("UWF's real traffic replayed, with a model", replayed, model_of(stack, real))

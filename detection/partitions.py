"""The flow table's partitions, one per source and import day. The table itself is created by the initial migration."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from django.db import connection, transaction

_PREFIX = "detection_flow_"


def midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


@dataclass(frozen=True)
class Partition:
    source_id: int
    day: date

    @property
    def name(self) -> str:
        return f"{_PREFIX}{self.source_id}_{self.day:%Y%m%d}"

    def ensure(self) -> None:
        if self._exists():
            return
        with transaction.atomic(), connection.cursor() as cursor:
            # This lock lets reads and COPY carry on, and makes a second worker wait and then find the partition.
            cursor.execute("LOCK TABLE ONLY detection_flow IN SHARE UPDATE EXCLUSIVE MODE")
            if self._exists():
                return
            cursor.execute(f"CREATE TABLE {self.name} (LIKE detection_flow)")
            cursor.execute(
                f"ALTER TABLE detection_flow ATTACH PARTITION {self.name} FOR VALUES FROM (%s, %s) TO (%s, %s)",
                [self.source_id, midnight(self.day), self.source_id, midnight(self.day + timedelta(days=1))],
            )

    def empty(self) -> None:
        """Unlike dropping, this keeps no other source's queries waiting."""
        with connection.cursor() as cursor:
            cursor.execute(f"TRUNCATE {self.name}")

    def drop(self) -> None:
        with transaction.atomic(), connection.cursor() as cursor:
            # Every other query would queue behind a DROP that waits, so give up and leave it to the next run.
            cursor.execute("SET LOCAL lock_timeout = '2s'")
            cursor.execute(f"DROP TABLE {self.name}")

    def _exists(self) -> bool:
        with connection.cursor() as cursor:
            cursor.execute("SELECT to_regclass(%s) IS NOT NULL", [self.name])
            return bool(cursor.fetchone()[0])


def every() -> list[Partition]:
    with connection.cursor() as cursor:
        cursor.execute("SELECT inhrelid::regclass::text FROM pg_inherits WHERE inhparent = 'detection_flow'::regclass")
        names = [name.removeprefix(_PREFIX).split("_") for (name,) in cursor.fetchall()]
    return [Partition(int(source_id), date.fromisoformat(day)) for source_id, day in names]

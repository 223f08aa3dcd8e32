"""Whether each source is alive and keeping up."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, Min, OuterRef, Q, Subquery, Sum
from django.utils import timezone

from detection.models import Alert, Batch, Notice, Source
from detection.models.batches import UNFINISHED

RATE_PERIOD = timedelta(minutes=5)
LOSS_PERIOD = timedelta(hours=1)


@dataclass(frozen=True)
class SourceStatus:
    source: Source
    last_batch_at: datetime | None
    rate: float  # flows a second, over RATE_PERIOD
    lag: float | None  # seconds that the oldest waiting batch has waited, or else that the latest took
    backlog: int  # batches
    dropped: int  # records, over LOSS_PERIOD
    skipped: int
    failed: int  # batches, over LOSS_PERIOD
    silent: bool
    lanes: Counter[str]  # open alerts
    muted_alerts: int
    notices: list[Notice]

    @property
    def open_alerts(self) -> int:
        return self.lanes.total()


def is_silent(source: Source, last_batch_at: datetime | None) -> bool:
    if source.kind != Source.Kind.LIVE or not source.silent_after or last_batch_at is None:
        return False
    return timezone.now() - last_batch_at > timedelta(seconds=source.silent_after)


def latest_batch(field: str) -> Subquery:
    return Subquery(Batch.objects.filter(source=OuterRef("pk")).order_by("-created_at").values(field)[:1])


def statuses(sources: Iterable[Source]) -> list[SourceStatus]:
    sources = list(sources)
    now = timezone.now()
    latest = _by_source(
        Source.objects.filter(pk__in=[source.pk for source in sources]).values(
            "pk", sent=latest_batch("created_at"), finished=latest_batch("finished_at")
        ),
        key="pk",
    )
    batches = Batch.objects.filter(source__in=sources).order_by().values("source")
    waiting = _by_source(batches.filter(status__in=UNFINISHED).annotate(count=Count("*"), oldest=Min("created_at")))
    in_rate_period = Q(created_at__gte=now - RATE_PERIOD)
    recent = _by_source(
        batches.filter(created_at__gte=now - LOSS_PERIOD).annotate(
            stored=Sum("flows", filter=in_rate_period, default=0),
            since=Min("created_at"),
            lost=Sum("dropped"),
            unused=Sum("skipped"),
            failed=Count("id", filter=Q(status=Batch.Status.FAILED)),
        )
    )
    lanes, muted = defaultdict[int, Counter[str]](Counter), Counter[int]()
    alerts = Alert.objects.filter(source__in=sources, status__in=(*Alert.OPEN, Alert.Status.MUTED)).order_by()
    for source_id, status, lane, count in alerts.values_list("source", "status", "lane").annotate(Count("lane")):
        if status == Alert.Status.MUTED:
            muted[source_id] += count
        else:
            lanes[source_id][lane] += count
    notices = defaultdict(list)
    for notice in Notice.objects.filter(source__in=sources, resolved_at=None):
        notices[notice.source_id].append(notice)

    def status_of(source: Source) -> SourceStatus:
        last, queue, lately = (table[source.pk] for table in (latest, waiting, recent))
        if queue:
            lag = (now - queue["oldest"]).total_seconds()
        else:
            lag = (last["finished"] - last["sent"]).total_seconds() if last.get("finished") else None
        # A sensor that started a minute ago is not sending at a fifth of its rate.
        sending_for = min(RATE_PERIOD, max(now - lately.get("since", now), timedelta(seconds=10)))
        return SourceStatus(
            source=source,
            last_batch_at=last.get("sent"),
            rate=lately.get("stored", 0) / sending_for.total_seconds(),
            lag=lag,
            backlog=queue.get("count", 0),
            dropped=lately.get("lost", 0),
            skipped=lately.get("unused", 0),
            failed=lately.get("failed", 0),
            silent=is_silent(source, last.get("sent")),
            lanes=lanes[source.pk],
            muted_alerts=muted[source.pk],
            notices=notices[source.pk],
        )

    return [status_of(source) for source in sources]


def _by_source(rows: Iterable[Any], key: str = "source") -> dict[int, dict[str, Any]]:
    return defaultdict(dict, {row[key]: row for row in rows})

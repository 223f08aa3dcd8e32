"""Explanations are computed by workers: for alerts as they open, and for any flow on request."""

from datetime import timedelta
from typing import Any

from django.utils import timezone

from detection.models import Alert, Flow, Job, Source
from detection.models.batches import UNFINISHED
from detection.services import jobs
from detection.services.jobs import Actor

# Long enough that whoever is polling hears of the failure, rather than starting the job again for ever.
FAILURE_STANDS = timedelta(seconds=30)


def request(source: Source) -> None:
    """Have the source's open alerts explained, unless a job that will do so has yet to start."""
    if not source.jobs.filter(kind=Job.Kind.EXPLAIN_ALERTS, status=Job.Status.QUEUED, arguments={}).exists():
        jobs.request(Job.Kind.EXPLAIN_ALERTS, source)


def of_alert(alert: Alert) -> dict[str, Any] | None:
    """None while the first explanation is being computed. Someone is looking, so this alert jumps the line."""
    if not alert.explained:
        asked = Job.objects.filter(kind=Job.Kind.EXPLAIN_ALERTS, status__in=UNFINISHED, arguments={"alert": alert.pk})
        if not asked.exists():
            jobs.request(Job.Kind.EXPLAIN_ALERTS, alert.source, alert=alert.pk)
    explanation: dict[str, Any] | None = alert.explanation
    return explanation


def of_flow(flow: Flow, user: Actor) -> Job:
    earlier = Job.objects.filter(kind=Job.Kind.EXPLAIN_FLOW, source=flow.source_id, arguments={"flow": flow.pk})
    standing = earlier.exclude(status=Job.Status.FAILED, finished_at__lt=timezone.now() - FAILURE_STANDS)
    return standing.first() or jobs.request(Job.Kind.EXPLAIN_FLOW, flow.source, user, flow=flow.pk)

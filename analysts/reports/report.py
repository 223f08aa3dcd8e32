"""A source's report for a period, as plain data: the page, the API and a snapshot all show this."""

import json
from collections.abc import Iterable
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder

from analysts.reports import drift, summary, thresholds, workload
from analysts.reports.models import Recheck
from analysts.reports.periods import Period
from analysts.reports.summary import Report
from detection.models import Notice, Source
from detection.queries import status


def build(source: Source, period: Period) -> Report:
    [health] = status.statuses([source])
    report = outline(health, period)
    report["previous"] |= _blind(drift.gaps(source, period.previous))
    report |= {"thresholds": thresholds.movement(source, period), "ledger": thresholds.decisions(source, period)}
    # As a snapshot comes back from the database, so that one template serves both.
    as_stored: Report = json.loads(json.dumps(report, cls=DjangoJSONEncoder))
    return as_stored


def outline(health: status.SourceStatus, period: Period) -> Report:
    """Only as much as its three sentences rest on."""
    source = health.source
    shifted = drift.of(source, period)
    report: Report = {
        "source": {
            "id": source.pk,
            "name": source.name,
            "simulated": source.simulated,
            "model": str(source.model) if source.model_id else None,
            "sensitivity": source.sensitivity,
            "frozen": source.frozen,
            "learning": source.learning and source.kind == Source.Kind.LIVE,
            "silent": health.silent,
            "misfit": any(notice.kind == Notice.Kind.MISFIT for notice in health.notices),
        },
        "since": period.first,
        "until": period.last,
        **workload.of(source, period),
        "confirmed": workload.confirmed(source, period),
        "recheck": Recheck.objects.filter(source=source).values("confirmed", "caught", "at").first(),
        "drift": shifted,
    }
    report["totals"] |= _blind(shifted["outages"])
    return report | {"summary": summary.sentences(report), "doubts": summary.doubts(report)}


def _blind(outages: Iterable[dict[str, Any]]) -> dict[str, float]:
    return {"outage_seconds": sum((outage["until"] - outage["since"]).total_seconds() for outage in outages)}

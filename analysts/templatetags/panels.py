"""Parts of a page that several screens share."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from django import template

from detection.models import Alert
from detection.models.thresholds import SCORES
from detection.queries.timelines import Bucket

register = template.Library()

NAMED_ALERTS = 5
BAR_HEIGHT = 100
LEAST_BAR_HEIGHT = 4  # one flow beside a million must still show
MEANINGS = {
    "threat": "how unlikely it is to be normal",
    "uncertainty": "how much the model's passes disagree",
    "deviation": "how far it is from the training flows",
}


@register.inclusion_tag("components/effect.html")
def effect_of(effect: Mapping[str, Any], verb: str = "Would not raise", forceable: bool = False) -> dict[str, Any]:
    """What feedback, a mute or a change of sensitivity does to the queue and to confirmed attacks."""
    closed, lost = (
        Alert.objects.brief().filter(pk__in=effect.get(key, [])[:NAMED_ALERTS])
        for key in ("alert_ids", "lost_alert_ids")
    )
    before, after = effect.get("thresholds_before"), effect.get("thresholds_after")
    moves = [_move(score, before[score], after[score]) for score in SCORES] if before and after else []
    return {
        "effect": effect,
        "verb": verb,
        "count": effect.get("would_not_raise", effect.get("closes")),
        "closed": closed,
        "more_closed": max(effect.get("closes", 0) - NAMED_ALERTS, 0),
        "lost": lost,
        "moves": moves,
        "forceable": forceable,
    }


def _move(score: str, before: float, after: float) -> dict[str, Any]:
    change = f"{after / before - 1:+.2%}" if before and after != before else ""
    return {"score": score, "before": f"{before:.4g}", "after": f"{after:.4g}", "change": change}


@register.inclusion_tag("components/scores.html")
def scores_against(scores: Any, thresholds: Mapping[str, float] | None) -> dict[str, Any]:
    values = scores if isinstance(scores, Mapping) else vars(scores)
    rows = [
        {"score": score, "meaning": MEANINGS[score], "value": values[score], "threshold": (thresholds or {}).get(score)}
        for score in SCORES
    ]
    return {"rows": rows, "novelty": values.get("novelty")}


@register.inclusion_tag("components/timeline.html")
def timeline(buckets: Sequence[Bucket], since: datetime | None = None, until: datetime | None = None) -> dict[str, Any]:
    """Flows over time as plain SVG, for the pane and the report, which should not wait for a chart library."""
    peak = max(bucket.flows for bucket in buckets)

    def bars(counts: Sequence[int]) -> str:
        heights = {place: max(BAR_HEIGHT * n / peak, LEAST_BAR_HEIGHT) for place, n in enumerate(counts) if n}
        return "".join(f"M{place}.1 {BAR_HEIGHT}v-{height:.1f}h.8V{BAR_HEIGHT}z" for place, height in heights.items())

    context = {
        "buckets": buckets,
        "last": buckets[-1],
        "width": max(len(buckets), 40),
        "step": buckets[1].at - buckets[0].at if len(buckets) > 1 else None,
        "peak": peak,
        "all": bars([bucket.flows for bucket in buckets]),
        "flagged": bars([bucket.flagged for bucket in buckets]),
    }
    if since and until:
        start, end = (max(sum(bucket.at <= moment for bucket in buckets), 1) for moment in (since, until))
        context["band"] = {"x": start - 1, "width": end - start + 1}
    return context

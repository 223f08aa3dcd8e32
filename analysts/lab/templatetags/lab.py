from collections.abc import Mapping

from django import template
from django.utils.html import format_html

from analysts.lab import report

register = template.Library()


@register.filter
def measured(value: Mapping[str, float | None], form: str = ".3f") -> str:
    mean, _, spread = report.measured(value, form).partition(" ")
    return format_html('{} <span class="spread">{}</span>', mean, spread) if spread else mean

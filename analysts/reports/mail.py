"""Emailing snapshots. A mailing is marked sent only after it was, so a crash repeats it rather than loses it."""

from datetime import timedelta

from django.conf import settings
from django.core.mail import EmailMessage
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from analysts import audit
from analysts.models import User
from analysts.reports import snapshots
from analysts.reports.models import Mailing, Recipient
from analysts.response.text import inert, one_line

FIRST_PAUSE = timedelta(minutes=1)
MOST_ATTEMPTS = 12  # with doubling pauses, nearly three days
SENT_AT_ONCE = 20


@transaction.atomic
def subscribe(by: User, address: str) -> None:
    if Recipient.objects.get_or_create(address=address.lower())[1]:
        audit.record(by, "report.subscribe", f"Added {address} to the weekly report's recipients")


@transaction.atomic
def unsubscribe(by: User, recipient: Recipient) -> None:
    audit.record(by, "report.unsubscribe", f"Removed {recipient} from the weekly report's recipients")
    recipient.delete()


def send_due() -> None:
    for _ in range(SENT_AT_ONCE):
        if not settings.EMAIL_HOST or not _send_next():
            return


@transaction.atomic
def _send_next() -> bool:
    """Whether to go on. After a failure it does not: other work shares this worker, and the server may be down."""
    due = Mailing.objects.filter(sent_at=None, due_at__lte=timezone.now(), attempts__lt=MOST_ATTEMPTS)
    mailing = due.select_for_update(skip_locked=True).order_by("due_at").first()
    if mailing is None:
        return False
    try:
        _message(mailing).send()
    except OSError as error:  # smtplib's errors among them
        mailing.error = one_line(f"{type(error).__name__}: {error}")[:200]
        mailing.due_at = timezone.now() + FIRST_PAUSE * 2**mailing.attempts
    else:
        mailing.error, mailing.sent_at = "", timezone.now()
    mailing.attempts += 1
    mailing.save()
    return not mailing.error


def _message(mailing: Mailing) -> EmailMessage:
    snapshot = mailing.snapshot
    source, summary = snapshot.report["source"], snapshot.report["summary"]
    name = inert(source["name"]) + (" (simulated traffic)" if source["simulated"] else "")
    lines = [inert(summary[part]) for part in ("confirmed", "trust", "decision")]
    link = settings.PUBLIC_URL + reverse("reports:snapshot", args=[snapshot.pk])
    subject = f"Firstlight: {name}, week of {snapshot.monday}"
    message = EmailMessage(subject, "\n\n".join([*lines, link]), to=[mailing.recipient.address])
    file_name, page = snapshots.as_file(snapshot)
    # As text it would be sent line by line, and SMTP limits a line to 998 bytes.
    message.attach(file_name, page.encode(), "application/octet-stream")
    return message

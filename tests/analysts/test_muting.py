from django.urls import reverse
from django.utils import timezone

from analysts.models import AuditEvent
from detection.models import Alert, Mute
from tests.analysts.builders import alert_on


def muted():
    return set(Alert.objects.filter(status="muted").values_list("pk", flat=True))


def test_a_mute_does_what_its_preview_said_and_ending_it_restores_the_queue(source, api):
    alert_on(source, status="escalated"), alert_on(source), alert_on(source, host="10.0.0.6")
    client, rule = api("analyst"), {"source": source.pk, "host": "10.0.0.5"}
    preview = client.post(reverse("api:preview-mute"), rule).json()
    assert (preview["closes"], muted()) == (2, set())
    mute = client.post(reverse("api:mutes"), rule | {"reason": "Our monitor"}).json()
    assert muted() == set(preview["alert_ids"])
    client.post(reverse("api:end-mute", args=[mute["id"]]))
    assert [alert.status for alert in Alert.objects.order_by("id")] == ["escalated", "new", "new"]
    assert {"mute.start", "mute.end"} < set(AuditEvent.objects.values_list("action", flat=True))


def test_a_mute_that_hides_a_confirmed_attack_needs_a_second_look(source, analyst, signed_in):
    alert_on(source, status="closed", verdict="malicious", title="The real one")
    client, url = signed_in(analyst), reverse("mute-alert", args=[alert_on(source).pk])
    rule = {"source": source.pk, "host": "10.0.0.5", "days": 7, "reason": "Pentest"}
    assert "The real one" in client.post(reverse("preview-mute"), rule).text
    assert client.post(url, rule).status_code == 400
    assert client.post(url, rule | {"force": "on"}).status_code == 200
    assert Mute.objects.active().get().owner == analyst


def test_undo_ends_a_mute(source, analyst, signed_in):
    client, alert = signed_in(analyst), alert_on(source)
    client.post(
        reverse("mute-alert", args=[alert.pk]), {"source": source.pk, "host": alert.host, "days": 1, "reason": "x"}
    )
    assert muted() == {alert.pk}
    client.post(reverse("undo"))
    assert (muted(), Mute.objects.active().count()) == (set(), 0)


def test_an_expired_mute_offers_to_return_the_alerts_that_it_still_holds(source, analyst, signed_in):
    client, alert = signed_in(analyst), alert_on(source)
    client.post(
        reverse("mute-alert", args=[alert.pk]), {"source": source.pk, "host": alert.host, "days": 1, "reason": "x"}
    )
    Mute.objects.update(expires_at=timezone.now())
    url = reverse("end-mute", args=[Mute.objects.get().pk])
    assert url in client.get(reverse("mutes"), {"ended": 1}).text
    client.post(url)
    assert muted() == set()
    assert url not in client.get(reverse("mutes"), {"ended": 1}).text

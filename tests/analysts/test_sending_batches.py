import gzip
import io
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test.client import MULTIPART_CONTENT
from django.urls import reverse

from analysts.models import AuditEvent
from detection.models import Batch, Source
from detection.services import sources
from tests.analysts.builders import flow, log_of
from tests.detection.worker import drain

FLOWS = [flow(second) for second in range(5)]
LOG = log_of(FLOWS)


def send(client, source, body=LOG, content_type="application/octet-stream", key=None, **options):
    headers = {"Idempotency-Key": key} if key else {}
    return client.post(reverse("api:batches", args=[source.pk]), body, content_type, headers=headers, **options)


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (LOG, "application/x-www-form-urlencoded"),
        (gzip.compress(LOG), "application/gzip"),
        ("\n".join(map(json.dumps, FLOWS)).encode(), "application/x-ndjson"),
        ({"file": SimpleUploadedFile("conn.csv", LOG)}, MULTIPART_CONTENT),
    ],
    ids=["as curl sends it", "gzip", "ndjson", "multipart"],
)
def test_a_batch_is_acknowledged_and_its_flows_are_listed(source, api, body, content_type):
    sensor = api("sensor", source)
    response = send(sensor, source, body, content_type)
    assert (response.status_code, response.json()["status"]) == (202, "queued")
    drain()
    batch = sensor.get(reverse("api:batch", args=[response.json()["id"]])).json()
    assert (batch["status"], batch["flows"], batch["skipped"], batch["error"]) == ("done", 5, 0, "")
    listed = api().get(reverse("api:flows", args=[source.pk])).json()
    assert [row["src_port"] for row in listed["results"]] == [row["src_port"] for row in reversed(FLOWS)]


def test_a_repeat_is_the_same_batch_and_a_reused_key_is_a_conflict(source, api):
    client = api()
    first, again, other = (send(client, source, body, key="log:0") for body in (LOG, LOG, LOG + b"\n"))
    assert [response.status_code for response in (first, again, other)] == [202, 200, 409]
    assert again.json()["id"] == Batch.objects.get().pk


def test_a_backlog_defers_new_batches_but_still_acknowledges_repeats(source, api, settings):
    settings.MAX_BACKLOG, client = 1, api()
    send(client, source, key="1")
    deferred = send(client, source, key="2")
    assert (deferred.status_code, int(deferred["Retry-After"]) > 0) == (429, True)
    assert send(client, source, key="1").status_code == 200


def test_a_sensor_reaches_only_its_own_source(source, api):
    theirs = send(api(), source).json()["id"]
    sensor = api("sensor", Source.objects.create(name="Branch"))
    assert send(sensor, source, key="new").status_code == 403
    assert sensor.get(reverse("api:batch", args=[theirs])).status_code == 403


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        ({"body": b""}, 400),
        ({"body": LOG * 10}, 413),
        ({"CONTENT_LENGTH": str(len(LOG) + 1), "wsgi.input": io.BytesIO(LOG)}, 400),
        ({"CONTENT_LENGTH": "", "wsgi.input": io.BytesIO(LOG * 10), "wsgi.input_terminated": True}, 413),
        ({"body": {"other": "part"}, "content_type": MULTIPART_CONTENT}, 400),
    ],
    ids=["empty", "too large", "cut short", "too large in chunks", "no file"],
)
def test_a_bad_body_is_refused_and_leaves_no_batch(source, api, settings, sent, status):
    settings.MAX_UPLOAD_BYTES = 2 * len(LOG)
    response = send(api(), source, **sent)
    assert (response.status_code, Batch.objects.count()) == (status, 0)
    assert response.json()["detail"]


def test_only_a_manager_cancels_a_sensors_batch_and_the_record_says_so(source, api):
    url = reverse("api:cancel-batch", args=[send(api("sensor", source), source).json()["id"]])
    assert api("analyst").post(url).status_code == 403
    assert api("manager").post(url).json()["status"] == "failed"
    assert AuditEvent.objects.get(action="source.cancel").actor.startswith("manager")


def test_only_a_manager_retries_a_sensors_batch_and_not_while_its_source_is_deleted(source, api):
    batch = send(api("sensor", source), source).json()["id"]
    url, manager = reverse("api:retry-batch", args=[batch]), api("manager")
    manager.post(reverse("api:cancel-batch", args=[batch]))
    assert api("analyst").post(url).status_code == 403
    assert manager.post(url).json()["status"] == "queued"
    assert AuditEvent.objects.get(action="source.retry").actor.startswith("manager")
    sources.delete(source, None)
    assert manager.post(url).json() == {"detail": "The source is being deleted."}

"""Submitted files on their way into storage, and out of it again."""

import hashlib
import uuid
from typing import Any

from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage

from detection import files
from detection.engine import units
from detection.engine.errors import RefusalError
from detection.models import Batch

Upload = File[Any]


class TooLargeError(RefusalError):
    """It is over the size limit."""


def check_size(size: int) -> None:
    if size > settings.MAX_UPLOAD_BYTES:
        raise TooLargeError(
            f"An upload may hold {units.size(settings.MAX_UPLOAD_BYTES)} at most. Split or compress it."
        )


def digest(file: Upload) -> str:
    sha256 = hashlib.sha256()
    for piece in file.chunks(2**20):
        sha256.update(piece)
    return sha256.hexdigest()


def name_of(file: Upload, name: str = "") -> str:
    return (name or file.name or "").replace("\0", "")[:255]


def store(file: Upload) -> str:
    check_size(file.size)
    name = uuid.uuid4().hex
    file.seek(0)
    return default_storage.save(f"uploads/{name[:2]}/{name}", file)


def discard(batch: Batch) -> None:
    """A capture that was judged again shares its file with the first batch, so the last to go deletes it."""
    if not batch.file:
        return
    Batch.objects.filter(pk=batch.pk).update(file="")
    if not Batch.objects.filter(sha256=batch.sha256, file=batch.file.name).exists():
        files.delete_on_commit(batch.file.name)

"""Temporary files that a killed process left behind. `up` empties the folder as it starts, but a container does not."""

import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from soc_app.local.folder import DataFolder

KEPT_SECONDS = 86_400


def delete_old() -> None:
    folder = DataFolder(settings.DATA_DIR).scratch
    if folder.resolve() != Path(tempfile.gettempdir()).resolve():
        return  # then what is in it is not ours
    for entry in folder.iterdir():
        with suppress(OSError):  # its owner has just deleted it, or it is another user's
            is_tree = entry.is_dir() and not entry.is_symlink()
            written_at = max(path.lstat().st_mtime for path in (entry, *(entry.rglob("*") if is_tree else ())))
            if time.time() - written_at > KEPT_SECONDS:
                (shutil.rmtree if is_tree else Path.unlink)(entry)

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection

from soc_app.storage import deletions
from soc_app.tasks import tidy

pytestmark = pytest.mark.django_db


@contextmanager
def backup_in_progress():
    """On another thread, and so on another connection, as a real backup is."""
    with ThreadPoolExecutor(1) as other, ExitStack() as cleanup:
        pause = deletions.paused()
        other.submit(pause.__enter__).result()
        cleanup.callback(lambda: other.submit(lambda: connection.close()).result())
        yield
        other.submit(pause.__exit__, None, None, None).result()


def test_a_file_deleted_during_a_backup_stays_until_it_is_over():
    default_storage.save("chunk", ContentFile(b"flows"))
    with backup_in_progress():
        default_storage.delete("chunk")
        deletions.catch_up()
        assert default_storage.exists("chunk")
    deletions.catch_up()
    assert not default_storage.exists("chunk")


def test_a_deletion_that_was_put_off_spares_a_later_file_of_that_name():
    with backup_in_progress():
        default_storage.delete("chunk")
        default_storage.save("chunk", ContentFile(b"flows"))
    deletions.catch_up()
    assert default_storage.exists("chunk")


def test_a_save_that_fails_leaves_nothing_behind():
    class TooLarge(ContentFile):
        def chunks(self):
            yield b"the first half"
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        default_storage.save("upload", TooLarge(b""))
    assert not default_storage.exists("upload")


def test_tidying_deletes_only_the_scratch_entries_that_nothing_has_written_to_for_a_day(
    settings, tmp_path, monkeypatch
):
    settings.DATA_DIR, scratch = tmp_path, tmp_path / "scratch"
    for name in ("left", "abandoned/part", "busy/part"):
        (scratch / name).parent.mkdir(exist_ok=True)
        (scratch / name).touch()
    for name in ("left", "abandoned/part", "abandoned", "busy"):
        os.utime(scratch / name, (0, 0))
    tidy()
    assert (scratch / "left").exists(), "a folder of that name which is not TMPDIR may be someone else's"
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    tidy()
    assert [entry.name for entry in scratch.iterdir()] == ["busy"]

import os
import shutil
from contextlib import suppress

import pytest

from tests.stack import wait_for


def fill(ballast):
    """By halves, since the other workers are still writing and the free space moves."""
    with ballast.open("wb") as file:
        while free := shutil.disk_usage(ballast).free:
            with suppress(OSError):
                os.posix_fallocate(file.fileno(), ballast.stat().st_size, free // 2)


def test_a_full_disk_refuses_new_batches_and_loses_no_old_one(stack, trial):
    if not stack.data.is_mount():
        pytest.skip("needs the right to mount a small disk")
    ballast = stack.data / "ballast"
    try:
        with trial.mid_batch():
            fill(ballast)
        refused = trial.api.request("POST", f"sources/{trial.source}/batches/", data=b"more flows")
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "10")
        wait_for(lambda: "Traceback" in stack.log.read_text().partition("No space left")[2])
    finally:
        ballast.unlink(missing_ok=True)
    assert trial.outcome() == trial.clean

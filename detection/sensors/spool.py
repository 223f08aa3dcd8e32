"""Batches on their way to the server, kept on disk until it has acknowledged them."""

import os
import sqlite3
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

from detection.engine.errors import RefusalError

LIMIT_BYTES = 2 * 2**30
TABLES = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA auto_vacuum = FULL;
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS batches (id INTEGER PRIMARY KEY, key TEXT UNIQUE, name TEXT, dropped INTEGER, body BLOB);
    CREATE TABLE IF NOT EXISTS cursors (file TEXT PRIMARY KEY, position INTEGER, version TEXT);
"""


@dataclass(frozen=True)
class Batch:
    name: str
    body: bytes
    dropped: int = 0
    key: str = field(default_factory=lambda: uuid4().hex)  # the same on every attempt, so the server counts it once


@dataclass(frozen=True)
class Cursor:
    """How far a file has been read. `version` is its size and time when it was read to the end."""

    file: str
    position: int = 0
    version: str = ""


def file_version(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns}"


class Spool:
    """A batch and the cursor after it are saved in one transaction, so a kill neither loses nor repeats a record."""

    def __init__(self, folder: Path, limit_bytes: int = LIMIT_BYTES) -> None:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.folder = folder
        self.limit_bytes = limit_bytes
        self.filled = threading.Event()
        self._lock = threading.Lock()
        self._database = sqlite3.connect(folder / "spool.sqlite", timeout=1, check_same_thread=False)
        try:
            self._database.executescript(TABLES)
        except sqlite3.DatabaseError as error:
            self._database.close()
            advice = "Another sensor has it: give --state" if "locked" in str(error) else "Move it away to start afresh"
            raise RefusalError(f"The state in {folder} cannot be opened ({error}). {advice}.") from error
        self.size: int = self._database.execute("SELECT coalesce(sum(length(body)), 0) FROM batches").fetchone()[0]

    @property
    def full(self) -> bool:
        return self.size >= self.limit_bytes

    def put(self, batches: Iterable[Batch], cursors: Iterable[Cursor] = ()) -> None:
        rows = [(batch.key, batch.name, batch.dropped, batch.body) for batch in batches]
        places = [(cursor.file, cursor.position, cursor.version) for cursor in cursors]
        with self._lock:
            with self._database as database:
                database.executemany("INSERT INTO batches (key, name, dropped, body) VALUES (?, ?, ?, ?)", rows)
                database.executemany("REPLACE INTO cursors VALUES (?, ?, ?)", places)
            self.size += sum(len(body) for *_, body in rows)
        self.filled.set()

    def cursor(self, file: str) -> Cursor | None:
        with self._lock:
            row = self._database.execute("SELECT * FROM cursors WHERE file = ?", [file]).fetchone()
        return Cursor(*row) if row else None

    def oldest(self) -> Batch | None:
        with self._lock:
            row = self._database.execute("SELECT name, body, dropped, key FROM batches ORDER BY id LIMIT 1").fetchone()
        return Batch(*row) if row else None

    def remove(self, batch: Batch) -> None:
        with self._lock, self._database as database:
            database.execute("DELETE FROM batches WHERE key = ?", [batch.key])
            self.size -= len(batch.body)

    def close(self) -> None:
        with self._lock:
            self._database.close()

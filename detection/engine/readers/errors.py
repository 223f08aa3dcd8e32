"""The refusals that callers treat differently from the rest."""

from typing import TYPE_CHECKING

from detection.engine.errors import RefusalError

if TYPE_CHECKING:
    from detection.engine.readers.mapping import ColumnMapping


class NoFlowsError(RefusalError):
    """A well-formed file with no flows: refused as an upload, but an ordinary quiet batch in a stream."""


class LimitError(RefusalError):
    """Input past a stated limit. It ends the whole import, even from inside an archive."""


class AmbiguousDateError(RefusalError):
    """It ends the whole import, even from inside an archive: the file holds flows, so it must not be left out."""


class UnknownTableError(RefusalError):
    """A table in no known format, with what a person needs to say which column is which."""

    def __init__(self, header: list[str], rows: list[list[str]], suggestion: "ColumnMapping") -> None:
        shown = ", ".join(repr(name[:40]) for name in header[:12]) + (", ..." if len(header) > 12 else "")
        super().__init__(f"This table is in no known format (its columns: {shown}). Say which column is which.")
        self.header = header
        self.rows = rows
        self.suggestion = suggestion

"""The flow table on its way out: to people and their spreadsheets, or from a sensor to the server."""

import io

import polars as pl

FORMULA_START = r"[=+\-@\t\r]"
ISO_TIME = "%Y-%m-%dT%H:%M:%S%.6fZ"


def as_parquet(flows: pl.DataFrame) -> bytes:
    body = io.BytesIO()
    flows.write_parquet(body, statistics=False)
    return body.getvalue()


def spreadsheet_safe(table: pl.DataFrame) -> pl.DataFrame:
    """Names in flows are chosen by the adversary, so text that a spreadsheet would run gets a leading apostrophe."""
    pattern = rf"^(\s*{FORMULA_START})"
    return _replaced(table, pl.col(pl.String).str.contains(pattern), pattern, "'$1")


def without_guards(table: pl.DataFrame) -> pl.DataFrame:
    """Undo `spreadsheet_safe`, for our own output read back."""
    return _replaced(table, pl.col(pl.String).str.starts_with("'"), rf"^'(\s*{FORMULA_START})", "$1")


def _replaced(table: pl.DataFrame, suspect: pl.Expr, pattern: str, replacement: str) -> pl.DataFrame:
    # Looking is far cheaper than replacing, and there is seldom anything to replace.
    found = (table[marks.name] for marks in table.select(suspect.any()) if marks.item())
    return table.with_columns(column.str.replace(pattern, replacement) for column in found)

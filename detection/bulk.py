"""Writing many rows in one statement, where the ORM's bulk methods would cost more than scoring does."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
from django.db import connection
from django.db.models import Model

# How `add_up` joins a column that is not simply summed.
EARLIEST = "least({old}, {new})"
LATEST = "greatest({old}, {new})"
NEWEST = "coalesce({new}, {old})"
_SUM = "least({old}::numeric + {new}, 4e18)"  # a sensor can claim any byte count, and must not overflow a total


def add_up(
    model: type[Model],
    rows: pl.DataFrame,
    key: Sequence[str],
    joins: Mapping[str, str] | None = None,
    returning: str = "",
) -> list[tuple[Any, ...]]:
    """Insert the rows; where one with the same unique `key` is stored, add to its columns instead."""
    if rows.is_empty():
        return []
    table, columns = model._meta.db_table, _listed(rows.columns)
    updates = ", ".join(
        f'"{name}" = ' + (joins or {}).get(name, _SUM).format(old=f'stored."{name}"', new=f'excluded."{name}"')
        for name in rows.columns
        if name not in key
    )
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} AS stored ({columns}) "
            f"SELECT {columns} FROM json_populate_recordset(NULL::{table}, %s) "
            f"ON CONFLICT ({_listed(key)}) DO UPDATE SET {updates}" + (f" RETURNING {returning}" if returning else ""),
            [rows.write_json()],
        )
        return list(cursor.fetchall()) if returning else []


def insert(objects: Sequence[Model]) -> None:
    """As `bulk_create`. Ids are given in the objects' order."""
    if not objects:
        return
    table = objects[0]._meta.db_table
    fields = [field.attname for field in objects[0]._meta.concrete_fields]
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT nextval(pg_get_serial_sequence(%s, 'id')) FROM generate_series(1, %s)", [table, len(objects)]
        )
        for row, (row_id,) in zip(objects, cursor.fetchall(), strict=True):
            row.pk = row_id
        cursor.execute(
            f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, %s)", [_json(objects, fields)]
        )


def update(objects: Sequence[Model], fields: Sequence[str]) -> None:
    """As `bulk_update`, for columns named as in the database."""
    if not objects:
        return
    table = objects[0]._meta.db_table
    assignments = ", ".join(f'"{name}" = given."{name}"' for name in fields)
    with connection.cursor() as cursor:
        cursor.execute(
            f"UPDATE {table} SET {assignments} FROM json_populate_recordset(NULL::{table}, %s) AS given "
            f"WHERE {table}.id = given.id AND {table}.id = ANY(%s)",
            [_json(objects, ("id", *fields)), [row.pk for row in objects]],
        )


def _json(objects: Sequence[Model], fields: Sequence[str]) -> str:
    rows = [{name: vars(row)[name] for name in fields} for row in objects]
    return json.dumps(rows, default=lambda moment: moment.isoformat())


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in columns)

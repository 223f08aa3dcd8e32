"""What a dialect is: a description, as data, of one tool's table."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import polars as pl

ByteNotion = Literal["ip", "link", "payload"]


@lru_cache(maxsize=4096)
def column_key(heading: str) -> str:
    """`Flow Bytes/s`, `id.orig_h` and `%IN_BYTES` become flow_bytes_s, id_orig_h and in_bytes."""
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


@dataclass(frozen=True)
class Dialect:
    """Columns are named by their `column_key`. Lists are space-separated, and `a|b` means whichever is present."""

    name: str
    signature: str  # the columns that identify it
    # Role: the columns that may fill it. Where a file has several, each row takes the first that is not empty.
    # The roles are the flow table's columns, and: end, total_packets, total_bytes, src_payload, dst_payload,
    # src_flags, dst_flags, sampling_interval, packet_rate, label, is_attack, attack_detail.
    columns: Mapping[str, str]
    byte_notion: ByteNotion = "ip"
    duration_unit: float = 1.0  # in seconds
    duration_wraps_at: float | None = None
    day_first: bool | None = None
    counts_from_1970: bool = False  # so a small number is a time too, as a machine with no clock gives
    one_way: bool = False
    flags_base: int = 10
    # Where ICMP's type and code are: in the two ports, or packed into one of them.
    icmp: Literal["ports", "dst_port", "src_port"] = "ports"
    # Its own columns that may be features. Codes are numbers that name things; `other_numbers` is a pattern.
    texts: str = ""
    codes: str = ""
    numbers: str = ""
    other_numbers: str | None = None
    skips: Mapping[str, tuple[str, pl.Expr]] = field(default_factory=dict)  # reason: a column, and the test on it
    corrections: Mapping[str, pl.Expr] = field(default_factory=dict)  # role: its true value, from the values read
    families: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def matches(self, keys: Collection[str]) -> bool:
        return all(any(name in keys for name in choice.split("|")) for choice in self.signature.split())

    def roles(self, keys: Collection[str]) -> dict[str, list[str]]:
        present = {role: [name for name in names.split("|") if name in keys] for role, names in self.columns.items()}
        return {role: names for role, names in present.items() if names}

    def known_columns(self) -> list[str]:
        named = [name for names in self.columns.values() for name in names.split("|")]
        tested = [column for column, _ in self.skips.values()]
        return list(dict.fromkeys([*named, *tested, *f"{self.texts} {self.codes} {self.numbers}".split()]))

    def own_numbers(self, keys: Collection[str]) -> list[str]:
        listed = [name for name in self.numbers.split() if name in keys]
        if self.other_numbers is None:
            return listed
        known = set(self.known_columns())
        return listed + [key for key in keys if key not in known and re.fullmatch(self.other_numbers, key)]

    def needed_columns(self, keys: Collection[str]) -> set[str]:
        return {*self.known_columns(), *self.own_numbers(keys)} & set(keys)

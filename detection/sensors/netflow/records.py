"""From a record's information elements to a flow record. Their numbers are IANA's, from the IPFIX registry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv6Address
from typing import NamedTuple

import polars as pl

from detection.engine.readers.conversion import LARGEST_COUNT, LONGEST_SECONDS, RECORD, unpack_icmp
from detection.engine.readers.protocols import ICMP, ICMPV6
from detection.engine.readers.times import LATEST_MICROSECONDS

REVERSE = 29305 << 16  # added to an element's number for the reply's value (RFC 5103)
PROTOCOL, TCP_FLAGS, SRC_PORT, DST_PORT = 4, 6, 7, 11
SRC_IPV4, DST_IPV4, SRC_IPV6, DST_IPV6 = 8, 12, 27, 28
IN_BYTES, IN_PACKETS, OUT_BYTES, OUT_PACKETS = 1, 2, 23, 24
FIRST_UPTIME, LAST_UPTIME, BOOT_TIME = 22, 21, 160
# Where there are several, the first that a record has is used.
BYTES, PACKETS = (IN_BYTES, 85, 231), (IN_PACKETS, 86, 298)
REPLY_BYTES, REPLY_PACKETS = (REVERSE + 1, REVERSE + 85, 232), (REVERSE + 2, REVERSE + 86, 299)
ICMP_TYPE_AND_CODE, ICMP_TYPE, ICMP_CODE = (32, 139), (176, 178), (177, 179)
SAMPLING_INTERVAL, SAMPLED_RUN, SKIPPED_RUN = (34, 50), 305, 306
OBSERVED_MILLISECONDS, DURATION_MILLISECONDS, DURATION_MICROSECONDS = 323, 161, 162
# The start's element; the end's is the next number.
START_SECONDS, START_MILLISECONDS, START_NTP, START_DELTA = 150, 152, (154, 156), 158
NTP_EPOCH = 2_208_988_800

Values = Mapping[int, int]


class Record(NamedTuple):
    start: int  # microseconds
    duration: float | None
    src_ip: str
    src_port: int | None
    dst_ip: str
    dst_port: int | None
    protocol: int | None
    src_packets: int | None
    dst_packets: int | None
    src_bytes: int | None
    dst_bytes: int | None
    src_flags: int | None
    dst_flags: int | None
    sampling_interval: int


@dataclass
class Exporter:
    """What one observation domain has told us. Times are in microseconds."""

    exported: int = 0
    uptime: int | None = None  # in milliseconds, at `exported`
    booted: int | None = None
    sampling_interval: int = 1
    # nProbe puts the reply in OUT_BYTES, while FortiGate repeats IN_BYTES there. One record that differs tells which.
    out_is_reply: bool = False
    next_sequence: int | None = None
    last_gap: range = range(0)  # the sequence numbers that were last counted as lost

    def learn(self, values: Values) -> None:
        if BOOT_TIME in values:
            self.booted = values[BOOT_TIME] * 1000
        if values.get(SAMPLED_RUN):
            self.sampling_interval = 1 + values.get(SKIPPED_RUN, 0) // values[SAMPLED_RUN]
        elif (interval := _first(values, SAMPLING_INTERVAL)) is not None:
            self.sampling_interval = max(interval, 1)


def as_record(values: Values, exporter: Exporter) -> Record | None:
    """None if it describes no traffic between two addresses."""
    exporter.learn(values)
    sent = _first(values, PACKETS), _first(values, BYTES)
    replied = _first(values, REPLY_PACKETS), _first(values, REPLY_BYTES)
    out = values.get(OUT_PACKETS), values.get(OUT_BYTES)
    if sent == (None, None):  # metered on the way out only
        sent = out
    elif out[1] and replied == (None, None):
        exporter.out_is_reply |= out[1] != sent[1]
        replied = out if exporter.out_is_reply else replied
    if sent == (None, None) or not (addresses := _addresses(values)):
        return None
    protocol, src_port, dst_port = values.get(PROTOCOL), values.get(SRC_PORT), values.get(DST_PORT)
    if protocol in (ICMP, ICMPV6):
        if (kind := _first(values, ICMP_TYPE)) is not None:
            src_port, dst_port = 0, kind * 256 + (_first(values, ICMP_CODE) or 0)
        elif packed := _first(values, ICMP_TYPE_AND_CODE):
            src_port, dst_port = 0, packed
    return Record(
        *_start_and_duration(values, exporter),
        addresses[0],
        _at_most(src_port, 0xFFFF),
        addresses[1],
        _at_most(dst_port, 0xFFFF),
        _at_most(protocol, 0xFF),
        _at_most(sent[0], LARGEST_COUNT),
        _at_most(replied[0], LARGEST_COUNT),
        _at_most(sent[1], LARGEST_COUNT),
        _at_most(replied[1], LARGEST_COUNT),
        values[TCP_FLAGS] & 0xFF if TCP_FLAGS in values else None,
        values[REVERSE + TCP_FLAGS] & 0xFF if REVERSE + TCP_FLAGS in values else None,
        min(exporter.sampling_interval, LARGEST_COUNT),
    )


def as_table(records: Sequence[Record]) -> pl.DataFrame:
    """In the shape that pairing takes."""
    schema = {name: pl.Int64() if name == "start" else RECORD.get(name, pl.Int64()) for name in Record._fields}
    table = pl.DataFrame(dict(zip(schema, zip(*records, strict=True), strict=False)) or None, schema=schema)
    table = table.with_columns(**dict.fromkeys(RECORD.keys() - schema.keys()), **unpack_icmp("dst_port"))
    return table.select(*RECORD, "sampling_interval").cast(RECORD)


def _first(values: Values, elements: tuple[int, ...]) -> int | None:
    for element in elements:
        if element in values:
            return values[element]
    return None


def _at_most(value: int | None, largest: int) -> int | None:
    return value if value is not None and value <= largest else None


def _addresses(values: Values) -> tuple[str, str] | None:
    # A template with both families fills the unused one with zeros.
    if SRC_IPV6 in values and DST_IPV6 in values and (values[SRC_IPV6] or values[DST_IPV6]):
        src, dst = IPv6Address(values[SRC_IPV6]), IPv6Address(values[DST_IPV6])
        return str(src), str(dst)
    if SRC_IPV4 in values and DST_IPV4 in values:
        return _dotted(values[SRC_IPV4]), _dotted(values[DST_IPV4])
    return None


def _dotted(address: int) -> str:
    return f"{address >> 24 & 255}.{address >> 16 & 255}.{address >> 8 & 255}.{address & 255}"


def _start_and_duration(values: Values, exporter: Exporter) -> tuple[int, float | None]:
    start, end = _moment(values, exporter, end=False), _moment(values, exporter, end=True)
    if start is not None and end is not None:
        length = end - start
    elif FIRST_UPTIME in values and LAST_UPTIME in values:  # uptimes with no boot time still give the duration
        length = _signed32(values[LAST_UPTIME] - values[FIRST_UPTIME]) * 1000
    elif DURATION_MILLISECONDS in values:
        length = values[DURATION_MILLISECONDS] * 1000
    elif start is not None and OBSERVED_MILLISECONDS in values:
        length = values[OBSERVED_MILLISECONDS] * 1000 - start
    else:
        length = values.get(DURATION_MICROSECONDS, -1)
    known = 0 <= length <= LONGEST_SECONDS * 10**6
    if start is None or not 0 < start <= LATEST_MICROSECONDS:
        ended = end or values.get(OBSERVED_MILLISECONDS, 0) * 1000
        start = (ended if 0 < ended <= LATEST_MICROSECONDS else exporter.exported) - (length if known else 0)
    return max(start, 0), length / 1e6 if known else None


def _moment(values: Values, exporter: Exporter, *, end: bool) -> int | None:
    if START_MILLISECONDS + end in values:
        return values[START_MILLISECONDS + end] * 1000
    for element in START_NTP:
        if stamp := values.get(element + end):
            return ((stamp >> 32) - NTP_EPOCH) % 2**32 * 10**6 + ((stamp & 0xFFFFFFFF) * 10**6 >> 32)
    if START_DELTA + end in values:
        return exporter.exported - values[START_DELTA + end]
    if (uptime := values.get(LAST_UPTIME if end else FIRST_UPTIME)) is not None:
        if exporter.uptime is not None:
            return exporter.exported - _signed32(exporter.uptime - uptime) * 1000
        if exporter.booted is not None:
            since_boot = exporter.exported - exporter.booted
            return exporter.booted + (since_boot // 1000 - _signed32(since_boot // 1000 - uptime)) * 1000
    return values[START_SECONDS + end] * 10**6 if START_SECONDS + end in values else None


def _signed32(difference: int) -> int:
    """Uptime wraps after 49.7 days, and a flow may end just after the header's uptime was taken."""
    return (difference + 2**31) % 2**32 - 2**31

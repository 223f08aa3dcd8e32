"""What payloads say about a flow: its service, and its server's name from DNS answers, TLS or HTTP."""

from typing import Any

import numpy as np

from detection.engine.readers.captures.octets import Bytes, Records, compiled, i64, mixed, u8, u16, u32
from detection.engine.readers.captures.packets import MAPPED_IPV4
from detection.engine.readers.protocols import TCP, UDP

NAME_BYTES = 96  # a longer name keeps its end, which says whose it is
NAME = ("name", np.uint8, (NAME_BYTES,))
ANSWER = np.dtype([("high", np.int64), ("low", np.int64), NAME])
ANSWER_SLOTS = 2**18

SERVICES = (None, "dns", "ssl", "http", "ssh", "dhcp", "ntp", "quic")
UNKNOWN, DNS, SSL, HTTP, SSH, DHCP, NTP, QUIC = range(len(SERVICES))
DNS_PORTS = (53, 137, 5353, 5355)
HTTP_STARTS = tuple(int.from_bytes(word) for word in (b"GET ", b"POST", b"HEAD", b"PUT ", b"OPTI", b"CONN", b"HTTP"))
SSH_START, HOST = int.from_bytes(b"SSH-"), int.from_bytes(b"host")
A_RECORD, AAAA_RECORD = 1, 28


@compiled
def identify(data: Bytes, packet: Any, flow: Any) -> None:
    """Set the flow's service, and name if there is one, from an early payload."""
    at, end, port = packet["payload_at"], packet["payload_end"], flow["dst_port"]
    if packet["protocol"] == UDP:
        if port in DNS_PORTS or flow["src_port"] == 53:
            flow["service"] = DNS
        elif port in (67, 68, 123):
            flow["service"] = NTP if port == 123 else DHCP
        elif port == 443 and u8(data, at, end) >> 6 == 3:
            flow["service"] = QUIC
    elif flow["hello_left"]:
        at += (flow["hello_next"] - packet["sequence"]) & 0xFFFFFFFF
        if at < end:
            _read_extensions(data, at, at + flow["hello_left"], packet, flow)
    elif packet["protocol"] == TCP:
        first = u32(data, at, end)
        if first >> 16 == 0x1603:
            flow["service"] = SSL
            _read_hello(data, packet, flow)
        elif first in HTTP_STARTS:
            flow["service"] = HTTP
            _read_host(data, at, end, flow["name"])
        elif first == SSH_START:
            flow["service"] = SSH
        elif port == 53:
            flow["service"] = DNS


@compiled
def _copy_name(data: Bytes, at: int, end: int, name: Bytes) -> None:
    at = max(at, end - NAME_BYTES)
    for place in range(NAME_BYTES):
        name[place] = _printable(u8(data, at + place, end)) if at + place < end else 0


@compiled
def _printable(letter: int) -> int:
    return letter | 0x20 if 65 <= letter <= 90 else letter if 33 <= letter <= 126 else 63


@compiled
def _read_hello(data: Bytes, packet: Any, flow: Any) -> None:
    at, end = packet["payload_at"], packet["payload_end"]
    if u8(data, at + 5, end) != 1:
        return
    hello_end = at + 5 + u16(data, at + 3, end)
    at += 43
    at += 1 + u8(data, at, end)  # the session id
    at += 2 + u16(data, at, end)  # the cipher suites
    at += 1 + u8(data, at, end) + 2  # the compression methods, and the extensions' length
    _read_extensions(data, at, hello_end, packet, flow)


@compiled
def _read_extensions(data: Bytes, at: int, hello_end: int, packet: Any, flow: Any) -> None:
    """Post-quantum keys make a hello longer than a segment, so the flow remembers where to read on."""
    end, flow["hello_left"] = packet["payload_end"], 0
    while at + 4 <= end:
        following = at + 4 + u16(data, at + 2, end)
        if u16(data, at, end) == 0:
            if following == at + 9 + u16(data, at + 7, end) <= end:
                _copy_name(data, at + 9, following, flow["name"])
            return
        at = following
    if end <= at < hello_end:
        flow["hello_next"] = (packet["sequence"] + at - packet["payload_at"]) & 0xFFFFFFFF
        flow["hello_left"] = hello_end - at


@compiled
def _read_host(data: Bytes, at: int, end: int, name: Bytes) -> None:
    for line in range(at, end):
        if u32(data, line, end) == 0x0D0A0D0A:
            return
        if data[line] == 10 and u32(data, line + 1, end) | 0x20202020 == HOST and u16(data, line + 5, end) == 0x3A20:
            stop = line + 7
            while u8(data, stop, end) > 32 and data[stop] != 58:  # up to the line's end, or the port
                stop += 1
            if stop < end and u8(data, line + 7, end) != 91:  # neither cut off, nor an IPv6 address in brackets
                _copy_name(data, line + 7, stop, name)
            return


@compiled
def answer_slot(answers: Records, high: int, low: int) -> Any:
    """Each address has one slot, and a newer answer takes it: the memory is fixed, and a name is only context."""
    return answers[mixed(mixed(1, high), low) & (len(answers) - 1)]


@compiled
def remember_answers(data: Bytes, at: int, end: int, answers: Records) -> None:
    """Give each address in a DNS response the name that was asked for, which is the one that people know."""
    if u8(data, at + 2, end) >> 3 != 0x10 or u16(data, at + 4, end) != 1:
        return
    question = at + 12
    question_end = _after_name(data, question, end)
    position = question_end + 4
    for _ in range(u16(data, at + 6, end)):
        position = _after_name(data, position, end)
        kind, size = u16(data, position, end), u16(data, position + 8, end)
        position += 10
        if size < 0 or position + size > end:
            return
        if (kind == A_RECORD and size == 4) or (kind == AAAA_RECORD and size == 16):
            high = i64(data, position, end) if size == 16 else 0
            low = i64(data, position + 8, end) if size == 16 else MAPPED_IPV4 | u32(data, position, end)
            slot = answer_slot(answers, high, low)
            slot["high"], slot["low"] = high, low
            _copy_labels(data, question, question_end - 1, slot["name"])
        position += size


@compiled
def _after_name(data: Bytes, at: int, end: int) -> int:
    longest = at + 255
    while 0 < u8(data, at, end) < 64 and at < longest:
        at += 1 + u8(data, at, end)
    return at + (2 if u8(data, at, end) >= 0xC0 else 1)


@compiled
def _copy_labels(data: Bytes, at: int, end: int, name: Bytes) -> None:
    _copy_name(data, at + 1, end, name)
    first = max(at + 1, end - NAME_BYTES)
    while at < end:
        if at >= first:
            name[at - first] = 46  # each label's length becomes a dot
        at += 1 + u8(data, at, end)

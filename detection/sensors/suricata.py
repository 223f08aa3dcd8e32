"""Which of Suricata's events leave the sensor. Its alerts and transactions hold payloads, and are of no use."""

import re
from collections import OrderedDict

EVENT_TYPE = re.compile(rb'"event_type": ?"([^"]*)"')
FLOW_ID = re.compile(rb'"flow_id": ?"?([0-9]*)')
HELD_BYTES = 32 * 2**20


class EventFilter:
    """A `tls` event names a flow that is logged later. The server joins the two within a batch, so it waits here."""

    def __init__(self) -> None:
        self.held: OrderedDict[bytes, bytes] = OrderedDict()  # by flow_id
        self.held_bytes = 0

    def needed(self, lines: bytes) -> bytes:
        if b'"event_type"' not in lines:
            return lines
        return b"".join(map(self._in_place_of, lines.splitlines(keepends=True)))

    def _in_place_of(self, line: bytes) -> bytes:
        if not (event := EVENT_TYPE.search(line)):
            return line
        kind, flow = event[1], FLOW_ID.search(line)
        if kind in (b"flow", b"netflow"):
            return self._release(flow[1]) + line if flow else line
        if kind == b"tls" and flow and b'"sni"' in line:
            self._hold(flow[1], line.rstrip() + b"\n")
        # Other tools write `event_type` too, but with no flow_id and no key that is named after the type.
        return b"" if flow or b'"%b":' % kind in line else line

    def _hold(self, flow_id: bytes, line: bytes) -> None:
        self._release(flow_id)
        self.held[flow_id] = line
        self.held_bytes += len(line)
        while self.held_bytes > HELD_BYTES:
            self._release(next(iter(self.held)))

    def _release(self, flow_id: bytes) -> bytes:
        line = self.held.pop(flow_id, b"")
        self.held_bytes -= len(line)
        return line

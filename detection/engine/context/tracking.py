"""The compiled loop that walks flows in time order and updates the counters of `memory`.

Counters fade exponentially: one named for a minute holds about the last minute's worth. Everything compiled stays in
this file, because numba's cache notices changes to no other.
"""

import math
import secrets
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from detection.engine.context.memory import Table

MINUTE, TEN_MINUTES, HOUR, DAY = 60.0, 600.0, 3_600.0, 86_400.0
NEW_FOR = 2 * DAY
BURST_SECONDS = 1.0  # flows closer than this are one contact
BEAT_TOLERANCE = 0.4  # in log units: from two thirds of the period to one and a half times it
SIZE_TOLERANCE = 0.25
FAILING_AFTER = 4.0
# Keeps chosen addresses from piling up in one bucket. It does not affect any result.
_SALT = np.uint64(secrets.randbits(64) | 1)

FLOW = np.dtype(
    [(name, "f8") for name in ("time", "seconds", "packets", "sent", "received")]
    + [(name, "?") for name in ("failed", "probe", "session", "connection", "from_home")],
    align=True,
)
MEASURES = (
    *("host_peers", "host_probed", "host_new_services", "swept_peers", "swept_share", "peer_ports"),
    *("channel_flows", "channel_age", "channel_unanswered", "hour_flows", "day_failed", "failing_siblings"),
    *("minute_flows", "minute_failed", "minute_packets", "victim_failed", "hour_sent", "hour_received"),
    *("intervals", "period", "regularity", "steadiness", "sessions"),
    *("peer_hosts", "endpoint_hosts", "service_peers", "service_rarity"),
)
MARKS = ("first_contact", "new_peer", "new_service", "in_baseline")
READING = np.dtype([(name, "f4") for name in MEASURES] + [(name, "?") for name in MARKS], align=True)


@njit(cache=True, nogil=True)
def combine(left: NDArray[np.uint64], right: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """One key from two, by SplitMix64's finaliser. Keys are stored, and polars' hash changes between releases."""
    keys = np.empty_like(left)
    for row in range(len(left)):
        key = left[row] * np.uint64(0x9E3779B97F4A7C15) + right[row]
        key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        keys[row] = key ^ (key >> np.uint64(31))
    return keys


def locate(stored: NDArray[np.uint64], keys: NDArray[np.uint64]) -> tuple[NDArray[np.int32], int]:
    """Each key's row in a table, unseen keys taking the next free rows; and the table's new length."""
    return _locate(stored, keys, _SALT)


@njit(cache=True, nogil=True)
def _locate(stored: NDArray[np.uint64], keys: NDArray[np.uint64], salt: np.uint64) -> tuple[NDArray[np.int32], int]:
    every = np.concatenate((stored, keys))
    bits = int(math.log2(len(every) + 1)) + 2
    holders = np.full(1 << bits, -1, np.int32)
    rows = np.empty(len(every), np.int32)
    length = 0
    for index in range(len(every)):
        bucket = np.int64((every[index] * salt) >> np.uint64(64 - bits))
        while holders[bucket] >= 0 and every[holders[bucket]] != every[index]:
            bucket = (bucket + 1) & ((1 << bits) - 1)
        if holders[bucket] < 0 or index < len(stored):
            holders[bucket], rows[index] = index, length
            length += 1
        else:
            rows[index] = rows[holders[bucket]]
    return rows[len(stored) :], length


@njit(cache=True, nogil=True)
def _touch(record: Any, time: float) -> float:
    """Count a flow, and return the time since the record's last one. Sensors log late, so order is not assumed."""
    gap: float = abs(time - record.last) if record.flows else math.inf
    if not record.flows:
        record.first = time
    record.last = time
    record.flows += 1
    return gap


@njit(cache=True, nogil=True)
def _is_new(record: Any, host: Any, time: float) -> bool:
    """On a host's first appearance everything it does is unseen, so nothing is new until it has been watched."""
    watched = host.in_baseline or record.first - host.first >= HOUR
    return bool(watched and not record.in_baseline and time - record.first < NEW_FOR)


@njit(cache=True, nogil=True)
def _track_volume(channel: Any, flow: Any, gap: float, reading: Any) -> None:
    minute, hour, day = math.exp(-gap / MINUTE), math.exp(-gap / HOUR), math.exp(-gap / DAY)
    packets_a_minute = flow.packets * MINUTE / max(flow.seconds, MINUTE)
    reading.minute_flows = channel.minute_flows = channel.minute_flows * minute + 1
    reading.minute_failed = channel.minute_failed = channel.minute_failed * minute + flow.failed
    reading.minute_packets = channel.minute_packets = channel.minute_packets * minute + flow.failed * packets_a_minute
    reading.hour_flows = channel.hour_flows = channel.hour_flows * hour + 1
    reading.hour_sent = channel.hour_sent = channel.hour_sent * hour + flow.sent
    reading.hour_received = channel.hour_received = channel.hour_received * hour + flow.received
    reading.day_failed = channel.day_failed = channel.day_failed * day + flow.failed
    channel.day_flows = channel.day_flows * day + 1
    reading.channel_unanswered = channel.day_failed / channel.day_flows
    reading.channel_flows = channel.flows
    reading.channel_age = abs(flow.time - channel.first)


@njit(cache=True, nogil=True)
def _track_rhythm(channel: Any, gap: float, reading: Any) -> None:
    """Regularity is the share of recent intervals near the period. One odd interval leaves the period where it was."""
    if BURST_SECONDS <= gap < math.inf:
        error = math.log(gap) - channel.log_period
        on_beat = abs(error) < BEAT_TOLERANCE
        if channel.gaps:
            channel.regularity += (on_beat - channel.regularity) / min(channel.gaps, 24.0)
        channel.misses = 0 if on_beat else channel.misses + 1
        if not channel.gaps or channel.misses >= 3:
            channel.log_period += error
        elif on_beat:
            channel.log_period += error / min(channel.gaps + 1, 8.0)
        channel.gaps += 1
    reading.intervals = channel.gaps
    reading.period = math.exp(channel.log_period)
    reading.regularity = channel.regularity


@njit(cache=True, nogil=True)
def _track_size(channel: Any, flow: Any, gap: float, reading: Any) -> None:
    """Steadiness is the share of recent flows near the channel's usual size; `sessions` counts the short ones."""
    error = math.log1p(flow.sent + flow.received) - channel.log_size
    alike = abs(error) < SIZE_TOLERANCE
    if channel.flows > 1:
        channel.steadiness += (alike - channel.steadiness) / min(channel.flows - 1, 24.0)
    channel.log_size += error if channel.flows == 1 else error / 4
    reading.steadiness = channel.steadiness
    reading.sessions = channel.sessions = channel.sessions * math.exp(-gap / TEN_MINUTES) + (alike and flow.session)


@njit(cache=True, nogil=True)
def _track_breadth(record: Any, gap: float, fresh: bool, probe: bool) -> None:
    fade = math.exp(-gap / HOUR)
    record.contacted = record.contacted * fade + fresh
    record.probed = record.probed * fade + (fresh and probe)


@njit(cache=True, nogil=True)
def track(flows: Table, rows: NDArray[np.int32], seen_before: int, tables: tuple[Table, ...], readings: Table) -> None:
    """Update the tables, and fill each flow's reading from that flow and those before it alone."""
    channels, pairs, habits, endpoints, hosts, peers, services = tables
    for index in range(len(flows)):
        flow, reading, time = flows[index], readings[index], flows[index].time
        channel, pair, habit = channels[rows[0, index]], pairs[rows[1, index]], habits[rows[2, index]]
        endpoint, host = endpoints[rows[3, index]], hosts[rows[4, index]]
        peer, service = peers[rows[5, index]], services[rows[6, index]]

        gap, pair_gap, host_gap = _touch(channel, time), _touch(pair, time), _touch(host, time)
        habit_gap, endpoint_gap = _touch(habit, time), _touch(endpoint, time)
        _touch(peer, time)
        _touch(service, time)
        failed_before = channel.day_failed
        _track_volume(channel, flow, gap, reading)
        _track_rhythm(channel, gap, reading)
        _track_size(channel, flow, gap, reading)

        fresh_channel, fresh_pair = gap > HOUR, pair_gap > HOUR
        _track_breadth(habit, habit_gap, fresh_channel, flow.probe)
        _track_breadth(host, host_gap, fresh_pair, flow.probe)
        pair.probed_ports = pair.probed_ports * math.exp(-pair_gap / HOUR) + (fresh_channel and flow.probe)
        reading.peer_ports = pair.probed_ports
        reading.swept_peers, reading.swept_share = habit.probed, habit.probed / max(habit.contacted, 1.0)
        reading.host_peers, reading.host_probed = host.contacted, host.probed

        host_fade = math.exp(-host_gap / HOUR)
        host.new_services = host.new_services * host_fade + (service.flows == 1 and not flow.probe)
        host.failing_channels *= host_fade
        if flow.connection and failed_before < FAILING_AFTER <= channel.day_failed:
            channel.failing_siblings = host.failing_channels
            host.failing_channels += 1
        reading.host_new_services = host.new_services
        reading.failing_siblings = channel.failing_siblings

        endpoint.minute_failed = endpoint.minute_failed * math.exp(-endpoint_gap / MINUTE) + flow.failed
        endpoint.hosts += channel.flows == 1
        reading.first_contact = pair.flows == 1
        peer.hosts += reading.first_contact
        # Probes add no peers: a scan must not make the service that it looks for seem popular.
        service.peers += endpoint.flows == 1 and flow.from_home and not (flow.probe and flow.connection)
        reading.victim_failed, reading.endpoint_hosts = endpoint.minute_failed, endpoint.hosts
        reading.peer_hosts, reading.service_peers = peer.hosts, service.peers

        seen = seen_before + index + 1
        reading.service_rarity = min(math.log10(max(seen / service.flows, 1.0)), 3.0)
        reading.new_peer, reading.new_service = _is_new(peer, host, time), _is_new(service, host, time)
        reading.in_baseline = channel.in_baseline

"""One address on one source: its totals, peers, services, timeline and alerts."""

from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any

from django.db import connection
from django.db.models import Q

from detection.addresses import matching, network
from detection.engine.networks import PRIVATE
from detection.models import Alert, Flow, Host, Source
from detection.models.alerts import AlertQuerySet
from detection.models.rollups import BUSY_HOST_FLOWS, HOST_PERIOD_SECONDS
from detection.queries import timelines
from detection.queries.timelines import Bucket

TOP = 15

# Peers and services come from a host's latest flows in each direction, so that a busy host costs no more to show.
_TOP_PEERS_AND_SERVICES = """
WITH latest AS (
    (SELECT dst_ip AS peer, true AS outbound, * FROM detection_flow
     WHERE source_id = %(source)s AND src_ip = %(address)s ORDER BY start DESC LIMIT %(sample)s)
    UNION ALL
    (SELECT src_ip, false, * FROM detection_flow
     WHERE source_id = %(source)s AND dst_ip = %(address)s ORDER BY start DESC LIMIT %(sample)s)
), totals AS (
    SELECT grouping(peer) = 0 AS is_peer, host(peer) AS address, outbound, protocol, dst_port AS port,
        max(server_name) FILTER (WHERE outbound) AS name, max(service) AS service,
        count(*) AS flows, count(*) FILTER (WHERE decision <> 'normal') AS flagged,
        sum(coalesce(src_bytes, 0) + coalesce(dst_bytes, 0)) AS bytes,
        min(start) AS first_seen, max(start) AS last_seen
    FROM latest GROUP BY GROUPING SETS ((peer), (outbound, protocol, dst_port))
)
(SELECT * FROM totals WHERE is_peer AND address IS NOT NULL ORDER BY flows DESC, address LIMIT %(top)s)
UNION ALL
(SELECT * FROM totals WHERE NOT is_peer ORDER BY flows DESC, port LIMIT %(top)s)
"""

# The earliest flows say since when, and the latest who uses it now.
_USERS = """
SELECT host(src_ip) AS address, count(*) AS flows, min(start) AS first_seen, max(start) AS last_seen FROM (
    (SELECT id, src_ip, start FROM detection_flow
     WHERE source_id = %(source)s AND dst_ip = %(address)s ORDER BY start LIMIT %(sample)s)
    UNION
    (SELECT id, src_ip, start FROM detection_flow
     WHERE source_id = %(source)s AND dst_ip = %(address)s ORDER BY start DESC LIMIT %(sample)s)
) AS seen WHERE src_ip IS NOT NULL GROUP BY src_ip ORDER BY first_seen, src_ip LIMIT %(top)s
"""


@dataclass(frozen=True)
class HostSummary:
    host: Host
    is_home: bool
    peers: list[dict[str, Any]]  # address, name, flows, flagged, bytes, first_seen, last_seen
    services: list[dict[str, Any]]  # outbound, protocol, port, service, and the same totals
    timeline: list[Bucket]
    sampled: int | None  # if set, peers and services cover only so many of the host's latest flows


def is_home(address: str, source: Source) -> bool:
    parsed = ip_address(address)
    return any(parsed in network(home) for home in source.home or PRIVATE)


def find(source: Source, address: str) -> Host | None:
    return source.hosts.filter(address=str(network(address).network_address)).first()


def summary(source: Source, address: str) -> HostSummary | None:
    host = find(source, address)
    if host is None:
        return None
    rows = _rows(_TOP_PEERS_AND_SERVICES, source, host.address, sample=BUSY_HOST_FLOWS, top=TOP)
    covered = min(host.flows_out, BUSY_HOST_FLOWS) + min(host.flows_in, BUSY_HOST_FLOWS)
    return HostSummary(
        host=host,
        is_home=is_home(host.address, source),
        peers=[row for row in rows if row["is_peer"]],
        services=[row for row in rows if not row["is_peer"]],
        timeline=_timeline(host),
        sampled=covered if covered < host.flows else None,
    )


def timeline(source: Source, address: str) -> list[Bucket]:
    host = find(source, address)
    return _timeline(host) if host else []


def _timeline(host: Host) -> list[Bucket]:
    span = host.last_seen - host.first_seen
    if host.flows >= BUSY_HOST_FLOWS:
        return timelines.of_rollup(host.periods.all(), timelines.width_for(span, finest=HOST_PERIOD_SECONDS))
    flows = Flow.objects.filter(Q(src_ip=host.address) | Q(dst_ip=host.address), source=host.source_id)
    return timelines.of_flows(flows, timelines.width_for(span))


def peer_users(source: Source, peer: str, limit: int = 50) -> list[dict[str, Any]]:
    """The hosts that connect to this peer, earliest first. For a busy peer, `flows` counts only a sample."""
    return _rows(_USERS, source, str(network(peer).network_address), sample=2_000, top=limit)


def names(source: Source, addresses: Iterable[str | None]) -> dict[str, str]:
    named = source.hosts.filter(address__in={address for address in addresses if address}, name__isnull=False)
    return {address: name for address, name in named.values_list("address", "name") if name}


def alerts_of(source: Source, address: str) -> AlertQuerySet:
    return Alert.objects.raised().brief().filter(matching("host", address) | matching("peer", address), source=source)


def _rows(query: str, source: Source, address: str, **limits: int) -> list[dict[str, Any]]:
    with connection.cursor() as cursor:
        cursor.execute(query, {"source": source.pk, "address": address, **limits})
        columns = [column[0] for column in cursor.description]
        return [dict(zip(columns, row, strict=True)) for row in cursor.fetchall()]

"""Small captures and logs, built byte by byte."""

import struct
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from detection.engine.readers import read_flows

FIN, SYN, RST, ACK = 1, 2, 4, 16
CLIENT, SERVER = "10.0.0.5", "192.0.2.9"
EPOCH = 1_700_000_000


def read(content, **options):
    """The flows and the receipt of a path, or of a file with this content."""
    if isinstance(content, Path):
        reading = read_flows(content, **options)
        return pl.concat(reading, how="diagonal"), reading.receipt
    with TemporaryDirectory() as folder:
        path = Path(folder, "input")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, **options)


def expected_answers(shared):
    return pl.read_csv(shared / "formats/EXPECTED.tsv", separator="\t", infer_schema=False, quote_char=None)


def total(flows, unit):
    return flows[f"src_{unit}"].sum() + flows[f"dst_{unit}"].sum()


def ip(src, dst, protocol, body, *, fragment=0, identifier=0, size=None):
    addresses = ip_address(src).packed + ip_address(dst).packed
    if ":" in src:
        return struct.pack("!IHBB", 6 << 28, len(body), protocol, 64) + addresses + body
    size = 20 + len(body) if size is None else size
    return struct.pack("!BBHHHBBH", 0x45, 0, size, identifier, fragment, 64, protocol, 0) + addresses + body


def tcp(src, src_port, dst, dst_port, flags, payload=b"", sequence=1, **options):
    header = struct.pack("!HHIIBBHHH", src_port, dst_port, sequence, 0, 5 << 4, flags, 1000, 0, 0)
    return ip(src, dst, 6, header + payload, **options)


def udp(src, src_port, dst, dst_port, payload=b"", **options):
    return ip(src, dst, 17, struct.pack("!HHHH", src_port, dst_port, 8 + len(payload), 0) + payload, **options)


def sent(flags, payload=b"", **options):
    return tcp(CLIENT, 40000, SERVER, 443, flags, payload, **options)


def received(flags, payload=b""):
    return tcp(SERVER, 443, CLIENT, 40000, flags, payload)


def ethernet(body, kind=0x0800):
    return bytes(12) + struct.pack("!H", kind) + body


def pcap(frames, *, link=101, order="<", nano=False, times=None):
    records = [struct.pack(order + "IHHiIII", 0xA1B23C4D if nano else 0xA1B2C3D4, 2, 4, 0, 0, 65535, link)]
    for frame, time in zip(frames, times or [place / 4 for place in range(len(frames))], strict=True):
        fraction = round(time % 1 * (10**9 if nano else 10**6))
        records.append(struct.pack(order + "IIII", EPOCH + int(time), fraction, len(frame), len(frame)) + frame)
    return b"".join(records)


def pcapng(frames, *, link=101, order="<", resolution=6, offset=0):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack(order + "II", kind, len(body) + 12) + body + struct.pack(order + "I", len(body) + 12)

    ticks = 2 ** (resolution & 0x7F) if resolution & 0x80 else 10**resolution
    options = struct.pack(order + "HHBxxxHHq", 9, 1, resolution, 14, 8, offset)
    blocks = [
        block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1)),
        block(1, struct.pack(order + "HHI", link, 0, 0) + options),
        block(0xBAD, b"a block of a kind that nobody knows"),
    ]
    for place, frame in enumerate(frames):
        stamp = (EPOCH - offset) * ticks + place * ticks // 4
        blocks.append(block(6, struct.pack(order + "5I", 0, *divmod(stamp, 2**32), len(frame), len(frame)) + frame))
    return b"".join(blocks)


def client_hello(name, key_bytes=0):
    extension = struct.pack("!HHHBH", 0, len(name) + 5, len(name) + 3, 0, len(name)) + name
    key = struct.pack("!HH", 51, key_bytes) + bytes(key_bytes)
    body = bytes(34) + b"\x00" + b"\x00\x02\x13\x01" + b"\x01\x00" + b"\x00\x00" + key + extension
    return b"\x16\x03\x01" + struct.pack("!H", len(body) + 4) + b"\x01" + len(body).to_bytes(3) + body


def dns_answer(name, address):
    question = b"".join(bytes([len(label)]) + label for label in name.split(b".")) + b"\x00\x00\x01\x00\x01"
    packed = ip_address(address).packed
    answer = struct.pack("!HHHIH", 0xC00C, 1 if len(packed) == 4 else 28, 1, 60, len(packed)) + packed
    return udp("10.0.0.1", 53, CLIENT, 50000, struct.pack("!6H", 7, 0x8180, 1, 1, 0, 0) + question + answer)


CONVERSATION = [sent(SYN), received(SYN | ACK), sent(ACK, b"hello"), sent(FIN | ACK), received(FIN | ACK)]

ZEEK_FIELDS = (
    "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes resp_bytes conn_state history "
    "orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes"
)
ZEEK_HEADER = "#separator \\x09\n#path\tconn\n#fields\t" + ZEEK_FIELDS.replace(" ", "\t") + "\n"


def zeek_rows(first, count):
    """Each row's source port is 1024 + its number."""
    return "".join(
        f"{EPOCH + row}.25\tC{row}\t{CLIENT}\t{1024 + row}\t{SERVER}\t443\ttcp\tssl\t1.5\t100\t2000\tSF\tShADadFf\t"
        "5\t300\t4\t2160\n"
        for row in range(first, first + count)
    )

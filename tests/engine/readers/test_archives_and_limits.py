import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pytest

from detection.engine.errors import RefusalError
from detection.engine.readers import limits, read_flows
from detection.engine.readers.export import as_parquet
from tests.engine.readers.samples import ACK, CONVERSATION, ZEEK_HEADER, pcap, read, sent, zeek_rows

LOG = (ZEEK_HEADER + zeek_rows(0, 3)).encode()


def zipped(**members):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("../../conn.log")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return out.getvalue()


@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lzma.compress, tarred, lambda log: zipped(a=zipped(b=log))]
)
def test_compression_is_looked_through(pack):
    assert read(pack(LOG))[0].equals(read(LOG)[0])


def test_an_archive_is_one_import_that_names_what_it_left_out():
    flows, receipt = read(zipped(notes="hello", conn=gzip.compress(LOG), capture=pcap(CONVERSATION)))
    assert (flows.height, receipt.format) == (4, "Zeek conn.log, pcap")
    assert "'notes' was left out" in str(receipt)


def test_an_office_file_is_left_out_of_an_archive_and_refused_alone():
    document = zipped(**{"[Content_Types].xml": "<a/>"})
    flows, receipt = read(zipped(readme=document, conn=LOG))
    assert flows.height == 3
    assert "'readme' was left out. This is an Office document" in str(receipt)
    with pytest.raises(RefusalError, match="Save the sheet as CSV"):
        read(document)


def test_daily_files_share_their_date_order_and_none_is_lost_for_want_of_it():
    twelfth, thirteenth = (f"StartTime,SrcAddr,DstAddr,TotBytes\n{day}/01/2024 10:00,::1,::2,60\n" for day in (12, 13))
    assert read(zipped(a=thirteenth, b=twelfth))[0]["start"].dt.day().to_list() == [13, 12]
    with pytest.raises(RefusalError, match="day-first or month-first"):
        read(zipped(a=twelfth, b=thirteenth))


def test_a_cut_gzip_keeps_what_came_before_the_cut():
    packed = gzip.compress((ZEEK_HEADER + zeek_rows(0, 2000)).encode())
    flows, receipt = read(packed[: len(packed) // 2])
    assert 800 < flows.height < 1200
    assert "cut short" in str(receipt)


@pytest.mark.parametrize("content", [gzip.compress(LOG)[:-8] + bytes(8), zipped(a=LOG)[:-30]], ids=["gzip", "zip"])
def test_a_damaged_archive_is_refused(content):
    with pytest.raises(RefusalError, match="cannot be unpacked"):
        read(content)


@pytest.mark.parametrize(
    ("limit", "content", "message"),
    [
        ("FILE_BYTES", LOG, "larger than"),
        ("EXPANDED_BYTES", gzip.compress(LOG), "expands to more"),
        ("EXPANDED_BYTES", zipped(a=LOG), "expands to more"),
        ("EXPANDED_BYTES", as_parquet(read(LOG)[0]), "expands to more"),
        ("ARCHIVE_MEMBERS", zipped(a=LOG, b=LOG, c=LOG), "more than 2 files"),
        ("NESTING", gzip.compress(gzip.compress(gzip.compress(LOG))), "nested"),
        ("LINE_CHARACTERS", zipped(a=LOG), "line is longer"),
        ("COLUMNS", LOG, "more than 2 columns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_input_past_a_limit_is_refused(monkeypatch, limit, content, message):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(RefusalError, match=message):
        read(content)


def test_an_endless_line_is_refused_without_reading_it(tmp_path):
    with (path := tmp_path / "conn.log").open("wb") as file:
        file.write(ZEEK_HEADER.encode() + zeek_rows(0, 20).encode())
        file.truncate(20 * 2**30)  # sparse
    with pytest.raises(RefusalError, match="line is longer"):
        list(read_flows(path))


def test_reading_can_be_cancelled_before_any_flow_has_ended(tmp_path):
    def cancel(fraction):
        if fraction > 0.1:
            raise KeyboardInterrupt

    (path := tmp_path / "a.pcap").write_bytes(pcap([sent(ACK, bytes(60_000))] * 200))
    reading = read_flows(path, on_progress=cancel)
    with pytest.raises(KeyboardInterrupt):
        next(iter(reading))
    assert reading.progress < 0.5


def test_progress_rises_to_one(tmp_path):
    (path := tmp_path / "conn.log").write_bytes(LOG)
    reading = read_flows(path, chunk_rows=1)
    during = [reading.progress for _ in reading]
    assert 0 < during[0] <= during[-1] < reading.progress == 1

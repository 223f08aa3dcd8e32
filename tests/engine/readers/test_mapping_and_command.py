import csv
import io
import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from detection.engine.errors import RefusalError
from detection.engine.readers import ColumnMapping, UnknownTableError
from tests.engine.readers.samples import CLIENT, SERVER, ZEEK_HEADER, read, zeek_rows

FIREWALL = f"""Firewall export
Logged;Client IP;Peer;Destination Port;Protocol;Elapsed (ms);Bytes Sent;Bytes Received;Class;Risk
01/02/2024 10:00:00;{CLIENT};{SERVER};443;TCP;1500;300;4000;Benign;2
"""
SUGGESTED = {
    "start": "Logged", "duration": "Elapsed (ms)", "src_ip": "Client IP", "dst_ip": "Peer",
    "dst_port": "Destination Port", "protocol": "Protocol", "src_bytes": "Bytes Sent", "dst_bytes": "Bytes Received",
    "label": "Class",
}  # fmt: skip


def flows_command(*arguments):
    return subprocess.run([sys.executable, "-m", "soc_app", "flows", *arguments], capture_output=True, text=True)


def test_an_unknown_table_comes_with_its_rows_and_a_suggestion():
    with pytest.raises(UnknownTableError) as refusal:
        read(FIREWALL)
    assert refusal.value.rows[0][:2] == ["01/02/2024 10:00:00", CLIENT]
    assert refusal.value.suggestion == ColumnMapping(SUGGESTED, duration_unit="ms")


def test_a_corrected_mapping_reads_the_table():
    settings = {"duration_unit": "ms", "day_first": False, "time_zone": "Asia/Tokyo", "features": ["Risk"]}
    flows, _ = read(FIREWALL, labels=True, mapping=ColumnMapping.from_dict({"columns": SUGGESTED, **settings}))
    assert flows.select("start", "duration", "dst_ip", "dst_bytes", "x_risk", "label").rows() == [
        (datetime(2024, 1, 2, 1, tzinfo=UTC), 1.5, SERVER, 4000, 2, "normal")
    ]


def test_a_remembered_mapping_does_not_get_in_the_way_of_a_known_format():
    assert read(ZEEK_HEADER + zeek_rows(0, 1), mapping=ColumnMapping(SUGGESTED))[1].format == "Zeek conn.log"


def test_a_mapping_that_fits_a_known_format_wins_unless_known_formats_come_first():
    log, mapping = ZEEK_HEADER + zeek_rows(0, 1), ColumnMapping({"src_bytes": "orig_bytes"})
    assert read(log, mapping=mapping)[1].format == "Mapped table"
    assert read(log, mapping=mapping, known_formats_first=True)[1].format == "Zeek conn.log"
    assert read("a,orig_bytes\n1,2\n", mapping=mapping, known_formats_first=True)[1].format == "Mapped table"


def test_one_odd_date_does_not_overrule_the_mappings_order():
    mapping = ColumnMapping({"start": "t", "src_bytes": "b"}, day_first=False)
    flows, receipt = read("t,b\n01/02/2024 10:00,1\n13/02/2024 10:00,1\n", mapping=mapping)
    assert flows["start"].to_list() == [datetime(2024, 1, 2, 10, tzinfo=UTC), None]
    assert "'13/02/2024 10:00'" in str(receipt)


def test_an_event_type_alone_does_not_make_a_log_suricatas():
    pmacct = json.dumps({"event_type": "purge", "ip_src": CLIENT, "bytes": 300})
    assert read(pmacct, mapping=ColumnMapping({"src_bytes": "bytes"}))[0]["src_bytes"].to_list() == [300]


def test_a_mapping_that_does_not_fit_names_the_missing_column():
    with pytest.raises(UnknownTableError, match="lacks: 'Sent'"):
        read(FIREWALL, mapping=ColumnMapping(SUGGESTED | {"src_bytes": "Sent"}))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([], "looks like"),
        ({"columns": {"source": "A"}}, "role 'source'"),
        ({"columns": {"src_ip": "A"}}, "bytes or packets"),
        ({"columns": {"src_bytes": 3}}, "as text"),
        ({"columns": SUGGESTED, "zone": "UTC"}, "setting 'zone'"),
        ({"columns": SUGGESTED, "time_zone": "../etc"}, "not a time zone"),
        ({"columns": SUGGESTED, "duration_unit": ["h"]}, "one of: s, ms"),
    ],
)
def test_a_wrong_mapping_is_explained(values, message):
    with pytest.raises(RefusalError, match=message):
        ColumnMapping.from_dict(values)


def test_the_command_prints_a_guess_that_it_then_accepts(tmp_path):
    (table := tmp_path / "export.csv").write_text(FIREWALL.replace("01/02", "13/02"))
    refused = flows_command(table)
    assert refused.returncode == 1
    (mapping := tmp_path / "mapping.json").write_text(
        json.dumps(json.loads(refused.stderr[refused.stderr.index("{") :]))
    )
    done = flows_command(table, "--columns", mapping)
    assert done.stdout.splitlines()[1].startswith(f"2024-02-13T10:00:00.000000Z,1.5,{CLIENT},")
    assert "1 read, 1 kept" in done.stderr


def test_the_command_prints_no_formula_and_no_terminal_code(tmp_path):
    (log := tmp_path / "conn.log").write_text(
        ZEEK_HEADER + zeek_rows(0, 1).replace("ssl", "\x1b=1+1").replace("ShA", "@")
    )
    (row,) = csv.DictReader(io.StringIO(flows_command(log).stdout))
    assert (row["service"], row["x_history"]) == ("'=1+1", "'@DadFf")

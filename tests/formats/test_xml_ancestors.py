import re
from pathlib import Path

import pytest
from lxml import etree

from ftran.config.request_type import RequestType, TypeSource
from ftran.errors import Code
from tests.formats.samples import read, refusal

PAIN = TypeSource.read(Path(__file__).parents[2] / "config/request_types/PAIN_001.toml")


def kind(source="N", tables=""):
    fields = (
        f'fields = [{{ name = "n", source = "N", type = "integer" }}, {{ name = "v", source = "{source}" }}]'
    )
    return f'{fields}\n[file]\nformat = "xml"\nrecord_tag = "Tx"\n{tables}'


def records(*numbers):
    return "".join(f"<Tx><N>{number}</N></Tx>" for number in numbers)


BATCHES = f"""<Doc day="Mon">
  <Batch id="a"><Early><Id>e1</Id></Early>{records(1)}<Note/>{records(2)}<Late>l1</Late></Batch>
  <Batch id="b"><Early><Id>e2</Id></Early>{records(3)}</Batch>
  <End>z</End>
</Doc>"""


@pytest.mark.parametrize(
    ("source", "values"),
    [
        ("../Early/Id", ["e1", "e1", "e2"]),
        ("../Late", ["l1", "l1", None]),
        ("../@id", "aab"),
        ("ancestor::Batch/Early[Id='e2']/Id", [None, None, "e2"]),
        ("../../End", "zzz"),
        ("/Doc/@day", ["Mon"] * 3),
        ("../../Batch[2]/@id", "bbb"),
    ],
)
@pytest.mark.parametrize("block_bytes", [9, 4096])
def test_a_path_reaches_an_ancestors_children_before_and_after_the_record(source, values, block_bytes):
    result = read(BATCHES, kind(source), block_bytes)
    assert result.rows == list(zip("123", values, strict=True))
    for number in (2, 3):
        assert read(result.subset([number]), result.kind).rows == [result.rows[number - 1]]


def test_records_at_different_depths_each_take_their_own_parents_value():
    content = f"<Doc id='out'><B id='in'>{records(1)}</B>{records(2)}<B id='last'>{records(3)}</B></Doc>"
    assert read(content, kind("../@id")).rows == [("1", "in"), ("2", "out"), ("3", "last")]


def test_an_ancestors_value_that_comes_twice_fails_the_records_below_it():
    rows = read(BATCHES.replace("<Note/>", "<Late/>"), kind("../Late"), 30).rows
    assert rows == ["v matches 2 times, where one value is expected."] * 2 + [("3", None)]


def test_a_subset_leaves_out_the_ancestors_that_lost_all_their_records():
    written = read(BATCHES, kind("../@id")).subset([3]).decode()
    assert written == re.sub(r'\n *<Batch id="a">.*', "", BATCHES) + "\n"


SIBLINGS = """
[header]
tag = "Doc"
count = "@count"
[footer]
tag = "Trl"
totals = { n = "Sum" }
[[groups]]
name = "batch"
header = { tag = "Hdr", values = { batch = "." } }
[[addenda]]
tag = "Add"
values = { note = "@text" }
"""


@pytest.mark.parametrize("block_bytes", [11, 4096])
def test_headers_footers_groups_and_addenda_are_elements_and_are_restated(block_bytes):
    content = (
        f"<p:Doc xmlns:p='urn:p' count='003'><B><Hdr>a</Hdr>{records(1)}<Add text='x'/>{records(2)}</B>"
        f"<B><Hdr>b</Hdr>{records(4)}</B><p:Trl><p:Sum>7</p:Sum></p:Trl></p:Doc>"
    )
    result = read(content, kind(tables=SIBLINGS), block_bytes)
    assert result.rows == [("1", "1", "a", "x"), ("2", "2", "a", None), ("4", "4", "b", None)]
    written = result.subset([3])
    assert read(written, result.kind).rows == result.rows[2:]
    assert b'count="001"' in written
    assert b"<p:Trl><p:Sum>4</p:Sum></p:Trl>" in written
    assert refusal(content.replace("<Hdr>b</Hdr>", ""), result.kind).code == Code.NO_HEADER
    assert refusal(content.replace(">7<", ">8<"), result.kind).code == Code.TOTAL_MISMATCH


def test_a_value_that_a_group_states_only_after_its_records_is_no_silent_null():
    group = '[[groups]]\nname = "batch"\nheader = { tag = "Batch", values = { late = "Late" } }'
    assert "comes after a record" in refusal(BATCHES, kind(tables=group)).message


def transfer(reference, amount, bic):
    return f"""
      <CdtTrfTxInf>
        <PmtId><EndToEndId>{reference}</EndToEndId></PmtId>
        <Amt><InstdAmt Ccy="EUR">{amount}</InstdAmt></Amt>
        <CdtrAgt><FinInstnId><{bic}>BANKNL2A</{bic}></FinInstnId></CdtrAgt>
        <Cdtr><Nm>Payee</Nm></Cdtr>
        <CdtrAcct><Id><IBAN>NL02</IBAN></Id></CdtrAcct>
      </CdtTrfTxInf>"""


def pain(version):
    bic, date = ("BIC", "2026-01-05") if version == "03" else ("BICFI", "<Dt>2026-01-05</Dt>")
    parts = [("P1", "3.30", [("E1", "1.10"), ("E2", "2.20")]), ("P2", "5.00", [("E3", "5.00")])]
    payments = "".join(
        f"""
    <PmtInf>
      <PmtInfId>{name}</PmtInfId><NbOfTxs>{len(transfers)}</NbOfTxs><CtrlSum>{total}</CtrlSum>
      <ReqdExctnDt>{date}</ReqdExctnDt>
      <Dbtr><Nm>Payer</Nm></Dbtr>
      <DbtrAcct><Id><IBAN>DE{name}</IBAN></Id></DbtrAcct>{"".join(transfer(*one, bic) for one in transfers)}
    </PmtInf>"""
        for name, total, transfers in parts
    )
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pain.001.001.{version}">
  <CstmrCdtTrfInitn>
    <GrpHdr><MsgId>M1</MsgId><NbOfTxs>3</NbOfTxs><CtrlSum>8.30</CtrlSum></GrpHdr>{payments}
  </CstmrCdtTrfInitn>
</Document>
"""


@pytest.mark.parametrize("version", ["03", "09"])
def test_the_shipped_pain_001_type_reads_transfers_and_checks_the_group_header(version):
    shipped = RequestType.build(PAIN).for_feed([])
    rows = read(pain(version), shipped).rows
    own = (None, "E3", "5.00", "EUR", "Payee", "NL02", "BANKNL2A", None)
    assert (len(rows), rows[2]) == (3, (*own, "P2", "2026-01-05", "Payer", "DEP2", None, None, None, "M1"))
    assert refusal(pain(version).replace(">3<", ">4<"), shipped).code == Code.COUNT_MISMATCH
    assert refusal(pain(version).replace("8.30", "8.31"), shipped).code == Code.TOTAL_MISMATCH


def test_the_group_that_pain_001_offers_checks_and_restates_each_payment_information():
    toml = re.sub(r"(?m)^# (?=\[\[groups|name =|header =)", "", PAIN.toml)
    grouped = RequestType.build(TypeSource("PAIN_001", toml, {})).for_feed([])
    assert refusal(pain("03").replace("3.30", "3.31"), grouped).code == Code.TOTAL_MISMATCH
    result = read(pain("03"), grouped)
    written = result.subset([2])
    assert read(written, grouped).rows == result.rows[1:2]
    figures = etree.fromstring(written).iter("{*}NbOfTxs", "{*}CtrlSum")
    assert [figure.text for figure in figures] == ["1", "2.20", "1", "2.20"]

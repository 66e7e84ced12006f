"""The pack payouts writes files that keep to their specifications, and that the shipped readers take."""

from decimal import Decimal

from lxml import etree

from ftran.config.new_home import SHIPPED

ISO = "{urn:iso:std:iso:20022:tech:xsd:pain.001.001.09}"


def names(element):
    return " ".join(child.tag.removeprefix(ISO) for child in element)


def test_the_nacha_and_pain_001_files_are_valid(site):
    assert site.ftran("init", "--pack", "payouts", "--sample-data").exit == 0
    # Enough of one bank for the entry hash to pass ten digits.
    site.sql(
        "INSERT INTO payout (scheme, name, account, bank, amount, due_on) "
        "SELECT 'ACH', 'More', n, '987654320', 1, current_date + 2 FROM generate_series(1, 110) AS n"
    )
    for name, code in {"nacha": "NACHA", "pain_001": "PAIN_001"}.items():
        done = site.ftran("export", name, "--json")
        assert done.exit == 0, done.output
        site.request_type((SHIPPED / "request_types" / f"{code}.toml").read_text(), code)
        site.drop(done.file["file_name"], (site.shared / "out" / done.file["file_name"]).read_bytes())
        assert site.run(code=code).counts == (0, 0, 0, done.file["records"])
    assert not site.sql("SELECT FROM payout WHERE sent_in IS NULL")
    ach, xml = sorted((site.shared / "out").iterdir())

    lines = ach.read_text().splitlines()
    assert {len(line) for line in lines} == {94}
    assert "".join(line[0] for line in lines) == "15676" + "85" + "6" * 111 + "89"
    assert lines[0][:23] + lines[0][33:63].rstrip() == "101 1234567801234567890A094101EXAMPLE BANK"
    assert (
        lines[1][:69] + lines[1][75:] == f"5220{'Example Inc':36}1234567890CCD{'PAYOUT':19}1123456780000001"
    )
    assert lines[2] == f"622987654320{'000123456':17}0000125000{'1':15}{'Sample Supplies':24}1123456780000001"
    assert lines[3] == f"705{'Invoice 1001':80}00010000001"
    assert (
        lines[5] == f"8220000003{98765432 + 12345678:010}{0:012}{126999:012}{'1234567890':35}123456780000001"
    )
    assert lines[-2].endswith("123456780000002")
    entry_hash = (112 * 98765432 + 12345678) % 10**10
    assert lines[-1] == f"9{2:06}{12:06}{114:08}{entry_hash:010}{0:012}{168049:012}".ljust(94)
    site.sql("UPDATE payout SET sent_in = NULL WHERE payout_id = 2")
    padded = site.ftran("export", "nacha", "--preview").stdout.splitlines()
    assert padded[4].startswith("9000001000001") and padded[5:-1] == ["9" * 94] * 5

    root = etree.parse(xml).getroot()
    ((header, first, second),) = root
    assert root.tag == f"{ISO}Document" and names(root[0]) == "GrpHdr PmtInf PmtInf"
    assert names(header) == "MsgId CreDtTm NbOfTxs CtrlSum InitgPty"
    assert (header[2].text, Decimal(header[3].text), first[3].text) == ("3", Decimal("1570.49"), "1269.99")
    own = "PmtInfId PmtMtd NbOfTxs CtrlSum PmtTpInf ReqdExctnDt Dbtr DbtrAcct DbtrAgt ChrgBr"
    assert names(second) == f"{own} CdtTrfTxInf"
    assert [*map(names, first[-2:])] == ["PmtId Amt Cdtr CdtrAcct RmtInf", "PmtId Amt CdtrAgt Cdtr CdtrAcct"]

"""A sample that a shipped type reads gets that type, and a sample's name decides whether names may repeat."""

import io
import tomllib
from decimal import Decimal

import pytest

from ftran.config.home import Home
from ftran.config.new_home import make_home
from ftran.drafting import shipped
from ftran.drafting.draft import draft
from tests.drafting.samples import load
from tests.formats.test_nacha import FIRST, file
from tests.formats.test_xml_ancestors import pain

COUNTRY = "id,code,name,continent,wikipedia_link,keywords{}\n1,NA,Namibia,AF,,{}\n"


def drafted_in(folder, name, content):
    make_home(folder)
    (folder / name).write_text(content)
    draft(Home.load(folder), folder / name, "T")
    return tomllib.loads((folder / "request_types/T.toml").read_text())


def test_a_nacha_file_is_loaded_whatever_its_extension_and_encoding(site):
    content = file([FIRST], 2, 1, 200, 1050).replace("PAYEE", "PAYÉE").encode("cp1252")
    load(site, "bank.txt", content, "--encoding", "cp1252")
    assert site.sql("SELECT receiver_name, sum(amount) FROM t GROUP BY 1") == [("PAYÉE", Decimal("12.50"))]
    assert "# pads the file" in (site.home / "request_types/T.toml").read_text()


def test_the_next_pain_001_file_may_have_the_same_name(site):
    load(site, "pain.001.xml", pain("03"))
    site.drop("pain.001.xml", pain("03").replace(">E", ">F").replace(">M1", ">M2"))
    assert site.run().counts == (3, 0, 0, 0)
    assert site.sql("SELECT count(DISTINCT end_to_end_id) FROM t") == [(6,)]


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (COUNTRY.format("", ""), "COUNTRIES"),
        (COUNTRY.format(",capital", ",Windhoek"), None),
        (COUNTRY.format("", "").replace("NA", "NA-1"), None),
        ("<Document><GrpHdr><MsgId>1</MsgId></GrpHdr><Ntry><Amt>1</Amt></Ntry></Document>", None),
        (
            "<Document><GrpHdr><NbOfTxs>1</NbOfTxs></GrpHdr><CdtTrfTxInf><A>1</A></CdtTrfTxInf></Document>",
            None,
        ),
    ],
    ids=["countries", "another column", "other codes", "no transfers", "other transfers"],
)
def test_a_file_that_only_resembles_a_shipped_type_gets_its_own_draft(content, code):
    match = shipped.best_match(io.BytesIO(content.encode()), ".dat", "utf-8")
    assert (match and match.request_type.code) == code


def test_a_type_that_ships_later_is_tried_too(tmp_path, monkeypatch):
    (tmp_path / "request_types").mkdir()
    (tmp_path / "request_types/STATEMENT.toml").write_text(
        'process = false\nfile = { format = "xml", record_tag = "Ntry" }\n'
        'fields = [{ name = "order", source = "Amt", required = true }]\n'
    )
    monkeypatch.setattr(shipped, "SHIPPED", tmp_path)
    made = drafted_in(tmp_path / "home", "s.053", "<S><Bal>1</Bal><Bal>2</Bal><Ntry><Amt>1</Amt></Ntry></S>")
    assert made["file"] == {"format": "xml", "record_tag": "Ntry", "extension": ""}
    assert "process" not in made and made["duplicate_file_by"] == ["content", "sequence"]
    assert '"order" text' in (tmp_path / "home/request_types/T.sql").read_text()


@pytest.mark.parametrize(
    ("stem", "changes"),
    [
        *((stem, False) for stem in ("export", "b2b_v2", "camt_053", "giro_53890077", "pay_2026-04")),
        *((stem, True) for stem in ("pay20260412", "12.04.2026 pay", "p_260412_x", "pay_007")),
    ],
)
def test_a_name_is_refused_again_only_if_the_samples_has_a_date_or_a_counter(tmp_path, stem, changes):
    made = drafted_in(tmp_path, f"{stem}.csv", "a,b\n1,2\n")
    assert made.get("duplicate_file_by") == (None if changes else ["content", "sequence"])

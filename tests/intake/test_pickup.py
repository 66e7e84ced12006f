import os
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ftran.errors import Code
from ftran.intake.names import plain_name
from ftran.intake.pickup import Wanted, choose, left_alone, no_file
from tests.locations.site import fails, request_type

CUSTOMERS = ["CUST_1.csv", "CUSTX1.CSV", "NEW_CUST.csv", "A_CUST_B.csv"]


def found(site, names, pattern="", file="", **changes):
    for name in names:
        site.drop(name)
    chosen = choose(site.folder, site.folder.listing(), pattern, request_type(file), site.settings(**changes))
    return [entry.name for entry in chosen]


def test_odd_names_are_taken_in_order_and_the_rest_left_alone(site):
    taken = ["B.CSV", "a b.csv", "c.csv.gz", "d.CSV.ZIP", "e.zip", "pay [1].csv", "é.csv"]
    left = [
        "a.csv.part",
        ".a.csv",
        "~$a.csv",
        "B.CSV.checksum",
        "a.txt",
        "a.xml.zip",
        "a.gz",
        "a.csv.gpg",
        "csv",
    ]
    (site.inbox / "folder.csv").mkdir()
    assert found(site, taken[::-1] + left) == taken


def test_a_name_that_is_not_utf8_is_left_alone_and_others_run(site):
    assert found(site, [os.fsdecode(b"caf\xe9.csv"), "z.csv"]) == ["z.csv"]
    wanted = Wanted.of("", request_type(), site.settings())
    (left,) = left_alone(site.folder.listing(), wanted, {}, (), all_names=True)
    assert r"caf\xe9.csv is left alone" in left.message


def test_pgp_suffixes_are_taken_when_encryption_is_on(local_site):
    taken = ["a.csv", "b.csv.gpg", "c.CSV.PGP", "d.csv.asc", "e.csv.gz.gpg", "f.zip.pgp"]
    assert found(local_site, [*taken, "key.asc", "g.xml.gpg"], encryption=True) == taken


@pytest.mark.parametrize(
    ("extension", "taken"),
    [
        ("", ["ACH", "ACH.001", "ACH.20260412", "ACH.gz"]),
        ("001", ["ACH.001"]),
        ("asc", ["ACH.asc"]),
        ("csv.gz", ["ACH.csv.gz"]),
    ],
)
def test_any_extension_or_none_can_be_asked_for(local_site, extension, taken):
    names = ["ACH", "ACH.001", "ACH.20260412", "ACH.gz", "ACH.asc", "ACH.csv.gz", "ACH.checksum", "ACH.part"]
    assert found(local_site, names, file=f'extension = "{extension}"') == taken


@pytest.mark.parametrize(
    ("pattern", "taken"),
    [
        ("CUST%", ["CUSTX1.CSV", "CUST_1.csv"]),
        ("%CUST", ["NEW_CUST.csv"]),
        ("%CUST%", sorted(CUSTOMERS)),
        ("CUST_1", ["CUST_1.csv"]),
        ("CUST_1.CSV", ["CUST_1.csv"]),
        ("CUSTX1.csv", ["CUSTX1.CSV"]),
        ("C%1.csv", ["CUSTX1.CSV", "CUST_1.csv"]),
        ("CUST_1.%", ["CUST_1.csv"]),
        ("CUST", []),
        ("%sv%", []),
        ("CUST?1", []),
    ],
)
def test_file_name_matches_as_in_sql(local_site, pattern, taken):
    assert found(local_site, CUSTOMERS, pattern) == taken


@pytest.mark.parametrize("pattern", ["é [1].v2", "é [1].v2.csv", "é [1].v2.csv.gz", "é [1].v2.csv.gz.GPG"])
def test_suffixes_may_be_left_off_and_accents_match_however_written(local_site, pattern):
    name = "e\u0301 [1].v2.csv.gz.gpg"
    assert found(local_site, [name], pattern, encryption=True) == [name]


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("a_[]*?%", min_size=1, max_size=4))
def test_only_percent_is_a_wildcard(local_site, pattern):
    stems = sorted(["a", "aa", "a_", "[a]", "a*", "?", "%a"], key=lambda stem: f"{stem}.csv")
    like = ".*".join(map(re.escape, pattern.split("%")))
    expected = [f"{stem}.csv" for stem in stems if re.fullmatch(like, stem)]
    assert found(local_site, [f"{stem}.csv" for stem in stems], pattern) == expected


def test_a_file_waits_for_its_marker(site):
    names = ["a.csv", "a.csv.done", "b.csv", "C.CSV", "C.CSV.DONE"]
    assert found(site, names, ready_suffix=".done") == ["C.CSV", "a.csv"]


@pytest.mark.parametrize(
    ("name", "pattern", "saying"),
    [
        ("PAY.txt", "PAY.txt", "extension"),
        ("PAY.txt", "PAY", "extension"),
        ("PAY.txt", "P%.txt", "extension"),
        ("PAY.csv.gpg", "PAY.csv.gpg", "encryption = true"),
    ],
)
def test_a_named_file_with_another_extension_is_refused(local_site, name, pattern, saying):
    with fails(Code.WRONG_EXTENSION, saying):
        found(local_site, [name], pattern)


@pytest.mark.parametrize(
    ("names", "pattern", "changes", "hint"),
    [
        (["CUST1.csv"], "%CUST", {}, "'CUST%' would match CUST1.csv"),
        (["1CUST.csv"], "CUST%", {}, "'%CUST' would match 1CUST.csv"),
        (["CUST1.csv"], "%CUST.csv", {}, "'CUST%' would match CUST1.csv"),
        (["CUST1.csv"], "CUST*", {}, "'CUST%' would match"),
        (["CUST1.csv"], "cust1", {}, "Letter case"),
        (["CUST1.csv"], "PAY", {}, "such as CUST1.csv"),
        (["PAY.csv", "PAY.txt"], "PAY", {"ready_suffix": ".ok"}, "marker PAY.csv.ok"),
        (["PAY.csv.gpg"], "PAY", {}, "encryption = true"),
        (["PAY.txt"], "PAY%", {}, "PAY.txt has another extension"),
        (["PAY.part"], "PAY", {}, "on its way"),
        ([], "in/PAY", {}, "--file-path"),
        ([], "", {}, "--if-no-file ok"),
    ],
)
def test_no_file_names_the_likeliest_cause(local_site, names, pattern, changes, hint):
    assert found(local_site, names, pattern, **changes) == []
    error = no_file(local_site.folder, pattern, request_type(), local_site.settings(**changes))
    assert error.code == Code.NO_FILE
    assert hint in error.hint


def test_no_file_says_that_a_link_is_not_read(site):
    (site.inbox / "a.csv").symlink_to(site.home.path / "ftran.toml")
    assert "a.csv is a link" in no_file(site.folder, "", request_type(), site.settings()).hint


@pytest.mark.parametrize("name", ["Pay.v2.csv", "Pay.v2.CSV.GPG", "Pay.v2.csv.gz.asc", "Pay.v2.Csv.zip"])
def test_a_name_is_the_same_however_its_file_is_wrapped(name):
    assert plain_name(name) == "Pay.v2.csv"

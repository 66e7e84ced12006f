"""`ftran init` as a newcomer meets it."""

import pytest


def test_a_new_home_passes_its_check(site):
    (site.home / "ftran.toml").unlink()
    assert site.ftran("init").exit == 0
    done = site.ftran("check")
    assert done.exit == 0 and "request type COUNTRIES" in done.stdout, done.output


@pytest.mark.parametrize("existing", ["PAY.toml", "PAY.sql"])
def test_a_draft_overwrites_nothing(site, existing):
    mine = site.home / "request_types" / existing
    mine.write_text("mine")
    done = site.ftran("init", "--from", site.drop("pay_01.csv", "a,b\n1,2\n"))
    assert done.exit == 1 and "--request-type" in done.stderr
    assert [(file, file.read_text()) for file in mine.parent.iterdir()] == [(mine, "mine")]


def test_a_sample_named_like_a_shipped_type_gets_another_code(site):
    done = site.ftran("init", "--from", site.drop("countries.csv", "a,b\n1,2\n"))
    assert f"ftran check --request-type MY_COUNTRIES --home {site.home}" in done.stdout


@pytest.mark.parametrize(
    ("name", "content", "options", "said"),
    [
        ("s.txt", "001Ann   0012\n002Bo    0340\n", [], "NACHA.toml"),
        ("s.csv", b"a,b\n\xe9,1\n", [], "--encoding"),
        ("s.csv", "a,b\n1,2\n", ["--encoding", "nope"], "unknown encoding"),
        ("s.csv", "a,b\n1,2\n", ["--request-type", "../x"], "cannot be a request type's code"),
        ("s.csv", "", [], "no records"),
        ("s.csv", "a,b\n", [], "no records"),
        ("s.json", "[]", [], "no records"),
        ("s.csv", "a,b\n1,2,3\n4,5,6\n", [], "Line 2: The record has 3 cells, not 2"),
        ("s.json", "[1, 2]", [], "not a JSON object"),
        ("s.json", '[{"a": [1]}]', [], "a is an array"),
        ("s.xml", "<a><r><v>1</v><v>2</v></r><r><v>3</v><v>4</v></r></a>", [], "r/v repeats"),
        ("s.json", '{"rows": [{"a": 1}, {"a"', [], "ends before"),
        ("s.xml", "<a><b>1</b>", [], "not well-formed"),
        ("s.csv.gz", b"\x1f\x8b\x08cut", [], "cannot be unpacked"),
    ],
)
def test_what_cannot_be_drafted_says_why_and_writes_nothing(site, name, content, options, said):
    done = site.ftran("init", "--from", site.drop(name, content), *options)
    assert done.exit and said in done.stderr, done.output
    assert not list((site.home / "request_types").iterdir())

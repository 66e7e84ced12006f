"""No value of an encrypted file, or of a sensitive field, reaches a log or a shared folder."""

import pytest

from tests.formats.samples import request_type
from tests.run.payments import LOG, TYPE, payments

SECRET = "73519"
TRIGGER = f"""
ALTER TABLE payment ADD CHECK (amount <> {SECRET}.01), ADD UNIQUE (amount);
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF NEW.id = 'trigger' THEN RAISE 'no %', NEW.amount USING DETAIL = NEW.amount, HINT = NEW.amount; END IF;
    IF NEW.id = 'fault' THEN RAISE insufficient_privilege USING MESSAGE = NEW.amount; END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER refuse BEFORE INSERT ON payment FOR EACH ROW EXECUTE FUNCTION refuse();
"""
SQL = """
SELECT (amount || 'x')::int FROM records WHERE id = 'cast';
SELECT record_no, 'no ' || amount FROM records WHERE id = 'sql'
"""
FAILING = [
    *(f"rule,-{SECRET}", f"fit,{SECRET}.001", f"check,{SECRET}.01", f"trigger,{SECRET}.02"),
    *(f"cast,{SECRET}.03", f"sql,{SECRET}.04", f"twin,{SECRET}.05", f"cells,{SECRET}.06,{SECRET}"),
]


@pytest.mark.parametrize("encrypted", [True, False], ids=["encrypted", "sensitive"])
def test_whatever_fails_no_value_is_shown(bank, keyring, tmp_path_factory, encrypted):
    bank.sql(TRIGGER)
    bank.sql(f"INSERT INTO payment VALUES ('first', {SECRET}.05)")
    bank.configure(f"encryption = {str(encrypted).lower()}\ngnupg_home = '{keyring.folder}'")
    toml = "key = []" + TYPE + '[[services]]\nkind = "sql"\nfile = "more.sql"\n'
    bank.request_type(toml if encrypted else toml.replace("min = 0", "min = 0\nsensitive = true"), more=SQL)
    contents = [
        payments(*FAILING[:-1]),
        payments(f"a,{SECRET}", total=f"{SECRET}.5", sequence=2),
        payments(f"a,x{SECRET}", total=1, sequence=3),
        payments(f"a,{SECRET}", total=f"x{SECRET}", sequence=4),
        f"a,{SECRET}\n",
        f"HDR,6\na,{SECRET}\nTRL,0,0\n",
        payments(f'"a,{SECRET}', sequence=7),
        payments(FAILING[-1], sequence=8),
        payments(f"fault,{SECRET}.07", sequence=9),
    ]
    for number, content in enumerate(contents, 1):
        bank.drop(f"{number}.csv", keyring.encrypt(content.encode()) if encrypted else content)
    shown = bank.ftran("run", "--request-type", "T", "--file-path", "@SHARED_DIR/in", *LOG).output
    shown += bank.run(*LOG).output + bank.ftran("files", "--json").output + bank.ftran("cancel", 9).output
    assert bank.statuses() == ["ERROR"] * 7
    assert "SETUP_FAULT" in shown
    assert SECRET not in shown
    server_logs = list(tmp_path_factory.getbasetemp().glob("cluster*/var/**/*.log"))
    assert server_logs
    written = bank.shared.rglob("*" if encrypted else "*.errors.csv")
    for path in (*server_logs, *written, *(bank.home / "var").rglob("*")):
        assert path.is_dir() or SECRET.encode() not in path.read_bytes(), path.read_text()


def test_a_field_made_from_a_sensitive_one_is_sensitive_too(site):
    site.request_type("""
        process = false
        fields = [
          { name = "card", sensitive = true },
          { name = "copy", source = "Card", max_length = 1 },
          { name = "upper", expr = "UPPER(card)", max_length = 1 },
          { name = "lower", expr = "LOWER(\\"upper\\")", max_length = 1 },
          { name = "note", max_length = 1 },
        ]
    """)
    site.drop("a.csv", f"card,note\n{SECRET},plain\n")
    site.run("--error-log-path", "@SHARED_DIR/log")
    causes = (site.shared / "log/a.csv.1.errors.csv").read_text().splitlines()[1:]
    assert [cause.rpartition(",")[2] for cause in causes] == ["", "", "", "plain"]


def test_what_a_transform_copies_from_a_sensitive_field_reaches_no_log_or_page(site, portal):
    (site.home / "copying.py").write_text("def copy(frame): return frame.with_columns(note=frame['card'])")
    site.request_type("""
        process = false
        transform = "copying:copy"
        fields = [
          { name = "card", sensitive = true },
          { name = "note", max_length = 1 },
          { name = "kind", max_length = 1, sensitive = false },
        ]
    """)
    site.drop("a.csv", f"card,note,kind\n{SECRET},,plain\n")
    site.run(*LOG)
    shown = [(site.shared / "log/a.csv.1.errors.csv").read_text()]
    shown.append(portal.api("viewer").get("/api/files/1/records").raise_for_status().text)
    portal.stop()
    assert site.statuses() == ["ERROR"]
    assert [(SECRET in text, "plain" in text) for text in shown] == [(False, True)] * 2


@pytest.mark.parametrize(
    ("file", "secret", "overlapping", "apart"),
    [
        ('format = "fixed"', "5-20", ["1-5", "20-30", "9-9", "1-80", " 5 - 20"], ["1-4", "21-30"]),
        ('format = "csv"', "Card No", ["card_no", "CARDNO", 2], ["card", "Card No 2"]),
        ("column_names = false", 2, [2], [1, 3]),
        ('format = "json"', "card.no[0]", ["$.Card.no.0"], ["card.no[1]", "no"]),
        ('format = "xml"\nrecord_tag = "r"', "a/No", ["./a/p:No", "string(.)", ".//No", "a/*"], ["b/No"]),
    ],
)
def test_a_field_that_reads_any_of_a_sensitive_ones_place_is_sensitive(file, secret, overlapping, apart):
    for source in overlapping + apart:
        kind = request_type(
            f'fields = [{{ name = "a", source = {secret!r}, sensitive = true }},'
            f'{{ name = "b", source = {source!r} }}]\n[file]\n{file}'
        )
        assert bool(kind.field("b").sensitive) == (source in overlapping), source


def test_the_values_of_a_tagged_line_overlap_only_each_other():
    kind = request_type("""
        fields = [{ name = "card", sensitive = true }, { name = "id", source = "2-9" }]
        addenda = [{ tag = "7", values = { card = "2-17", bin = "2-7", note = "18-40" } }]
        file = { format = "fixed" }
    """)
    assert [field.name for field in kind.fields if field.sensitive] == ["card", "bin"]

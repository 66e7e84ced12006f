import io

import pytest
import xlsxwriter


def sheet_with_an_error_cell():
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["id", "a", "b"])
        sheet.write_column(0, 1, ["n", 1])
        sheet.write_formula(2, 1, "=1/0", None, "#DIV/0!")
    return stream.getvalue()


FILES = {
    "short row": ("csv", "id,n\na,1\nb\n"),
    "stray quote": ("csv", 'id,n\na,1\n"b"c,2\n'),
    "cut number": ("fixed", "a001\nb02\n"),
    "broken line": ("json", '{"id": "a", "n": 1}\n{"id": "b", "n": 2\n'),
    "key twice": ("json", '[{"id": "a", "n": 1}, {"id": "b", "n": 2, "n": 3}]'),
    "element twice": ("xml", "<all><r><id>a</id><n>1</n></r><r><id>b</id><n>2</n><n>3</n></r></all>"),
    "error cell": ("xlsx", sheet_with_an_error_cell()),
}


@pytest.mark.parametrize("case", FILES)
def test_a_malformed_record_is_not_mended_by_a_retry_or_by_being_written_out(site, case):
    kind, content = FILES[case]
    first, second = ("1-1", "2-4") if kind == "fixed" else ("id", "n")
    site.sql("CREATE TABLE entry (id text, n integer)")
    site.request_type(f"""
        fields = [
          {{ name = "id", source = "{first}" }}, {{ name = "n", source = "{second}", type = "integer" }},
        ]
        services = [{{ kind = "insert", table = "entry" }}]
        [file]
        format = "{kind}"
        extension = "dat"
        {'record_tag = "r"' if kind == "xml" else ""}
    """)
    site.drop("a.dat", content)
    assert site.run().counts == (1, 1, 0, 0)
    site.ftran("mark", 1, "--from", "ERROR", "--to", "RETRY")
    assert site.ftran("process", "--request-type", "T", "--json").counts == (1, 1, 0, 0)
    site.ftran("rejects", 1, "-o", site.home / "r.dat")
    done = site.ftran("correct", 1, site.home / "r.dat", "--json")
    assert (done.counts, site.sql("SELECT * FROM entry")) == ((0, 1, 0, 0), [("a", 1)]), done.output

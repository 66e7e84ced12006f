import polars as pl

from ftran.config.type_spec import Field
from ftran.records import digests
from ftran.records.columns import RECORD_NO, RECORD_SCHEMA
from ftran.records.values import Parsed


def test_stored_hashes_never_change():
    fields = [Field(name="amount", type="decimal"), Field(name="ref")]
    records = pl.DataFrame(schema=RECORD_SCHEMA).clear(2).with_columns(pl.Series(RECORD_NO, [1, 2]))
    values = {"amount": pl.Series(["10.50", "10.5"]), "ref": pl.Series(["Å1", "Å1"])}
    parsed = {name: Parsed(texts, texts) for name, texts in values.items()}
    assert digests.of_records(records, parsed, fields).to_list() == [4958998177287065124] * 2
    assert digests.of_ids(records, parsed, fields).row(0) == (1, 12670369061506174292, 17533299270774037282)
    assert digests.of_file(digests.basis(fields), 2, 2**64 + 5)[:16] == "301c67b4a21f4348"

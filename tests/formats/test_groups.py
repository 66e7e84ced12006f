from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ftran.errors import Code
from tests.formats.samples import read, refusal, request_type

KIND = request_type("""
fields = [{name = "amount", source = 2, type = "integer"}]
file = {column_names = false, record_tag = "R"}
footer = {tag = "T", count = 2, count_of = ["B", "D", "E", "T"], totals = {amount = 3}}
addenda = [{tag = "A", values = {note = 2}}, {tag = "N"}]

[[groups]]
name = "bank"
header = {tag = "B", count = 3, values = {bank = 2}}

[[groups]]
name = "deposit"
header = {tag = "D", values = {deposit = 2}}
footer = {tag = "E", count = 2, count_of = ["A"], totals = {amount = 3}}
""")

RECORDS = st.lists(st.tuples(st.integers(-99, 99), st.sampled_from([None, "x", "y"])), max_size=3)
BANKS = st.lists(st.lists(RECORDS, max_size=3), max_size=3)


def written(banks, keep=None):
    """A file of the banks, or of the records numbered in `keep`, and the rows that it should give."""
    lines, rows, numbers = [], [], count(1)
    for bank, deposits in enumerate(banks):
        below, before = [], len(rows)
        for deposit, records in enumerate(deposits):
            records = [record for record in records if keep is None or next(numbers) in keep]
            if keep is not None and not records:
                continue
            name = f"d{deposit}" if deposit != 1 else None
            below.append(f"D,{name or ''}")
            for amount, note in records:
                below += [f"R,{amount}", *(["N", f"A,{note}", "N"] if note else [])]
                rows.append((str(amount), f"b{bank}", name, note))
            notes = sum(bool(note) for _, note in records)
            below.append(f"E,{len(records) + notes},{sum(amount for amount, _ in records)}")
        if keep is None or below:
            lines += [f"B,b{bank},{len(rows) - before}", *below]
    counted = sum(line[0] in "RBDE" for line in lines) + 1
    return "\n".join([*lines, f"T,{counted},{sum(int(row[0]) for row in rows)}", ""]), rows


@settings(derandomize=True, deadline=None, max_examples=25)
@given(banks=BANKS, size=st.integers(12, 120), keep=st.sets(st.integers(1, 8)))
def test_groups_and_addenda_are_read_and_rewritten_at_any_block_size(banks, size, keep):
    content, rows = written(banks)
    result = read(content, KIND, size)
    assert result.rows == rows
    assert result.subset(keep).decode() == written(banks, keep)[0]


@pytest.mark.parametrize("size", [9, 2**20])
@pytest.mark.parametrize(
    ("lines", "code", "cause"),
    [
        ("B,b,2 D R,1 E,1,1 D R,2 E,2,2 T,8,3", Code.COUNT_MISMATCH, "deposit 2 of the file (from line 5)"),
        ("B,b,1 D R,1 E,1,5 T,5,1", Code.TOTAL_MISMATCH, "deposit 1 of the file (from line 2)"),
        ("B,b,0 B,c,1 B,d,0 T,4,0", Code.COUNT_MISMATCH, "bank 2 of the file (from line 2)"),
        ("B,b,1 R,1", Code.NO_HEADER, "deposit header (D) before line 2"),
        ("D R,1", Code.NO_HEADER, "bank header (B) before line 1"),
        ("B,b,1 D E,0,0 R,1", Code.NO_HEADER, "deposit header (D) before line 4"),
        ("B,b,0 D E,0,0 E,0,0", Code.NO_HEADER, "deposit header (D) before line 4"),
        ("B,b,1 D R,1 D", Code.NO_FOOTER, "deposit footer (E) before line 4"),
        ("B,b,1 D R,1 B", Code.NO_FOOTER, "deposit footer (E) before line 4"),
        ("B,b,1 D R,1 T,4,1", Code.NO_FOOTER, "deposit footer (E) before line 4"),
        ("B,b,1 D A,x", Code.UNREADABLE, "line 3 of the file follows no record"),
    ],
)
def test_a_broken_group_is_named_with_its_line(lines, code, cause, size):
    error = refusal(lines.replace(" ", "\n"), KIND, size)
    assert error.code == code
    assert cause in error.message


def test_a_last_group_cut_short_is_refused_without_a_file_footer():
    kind = 'groups = [{name = "lot", header = {tag = "L"}, footer = {tag = "E"}}]'
    assert "lot footer (E) at its end" in refusal("id\nL\n1\n", kind).message


@pytest.mark.parametrize("size", [3, 2**20])
def test_a_second_or_broken_addendum_fails_its_record(size):
    content = 'B,b,3\nD\nR,1\nA,x\nA,y\nR,2\nA,z\nR,3\nA,"a"b\nE,7,6\nT,7,6\n'
    several, good, broken = read(content, KIND, size).rows
    assert "several addenda (A)" in several
    assert good == ("2", "b", None, "z")
    assert "addendum on line 9" in broken

import polars as pl
import pytest

from ftran.store import frames


@pytest.mark.parametrize("rows", [0, 1, 50, 5000])
def test_a_block_gives_its_frame_back_and_holds_no_text_that_was_taken_out(rows):
    texts = [f"a text too long to lie in its view {number}" for number in range(rows)]
    frame = pl.DataFrame({"text": ["QZXJWKVYBPGFMUHDCLNR"] * 2 + texts, "number": range(rows + 2)})
    kept = frame.filter(pl.col("number") > 0).with_columns(
        pl.when(pl.col("number") > 1).then("text"), absent=pl.lit(None, pl.String)
    )

    block = bytes(frames.pack(kept))

    assert frames.unpack(block).equals(kept)
    assert frames.unpack(bytes(frames.pack(kept.clear()))).schema == kept.schema
    assert b"QZXJWKVYBPGFMUHDCLNR" not in block

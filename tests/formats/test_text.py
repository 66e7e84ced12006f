import io

import pytest

from ftran.errors import Code, FtranError
from ftran.formats.text import text_blocks, utf8_blocks

TEXT = "a,é\r\n😀\n"


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("size", [1, 3, 1000])
def test_a_byte_order_mark_wins_and_a_final_ctrl_z_goes(codec, size):
    stream = io.BytesIO(f"\ufeff{TEXT}\x1a".encode(codec))
    assert "".join(text_blocks(stream, "cp1252", size)) == TEXT
    assert b"".join(utf8_blocks(stream, "cp1252", size)) == TEXT.encode()


def test_a_ctrl_z_inside_the_file_is_kept():
    assert "".join(text_blocks(io.BytesIO(b"a\x1ab"), "utf-8", 2)) == "a\x1ab"


@pytest.mark.parametrize("size", [1, 2, 1000])
@pytest.mark.parametrize(
    ("content", "encoding", "line"),
    [
        (b"a\r\nb\rc\n\xa9\nd\n", "utf-8", 4),
        (b"a\n\xc3", "utf-8", 2),
        (b"a\n\xc3\n\n\n", "utf-8", 2),
        (b"a\n\x81", "cp1252", 2),
        (b"\xff\xfea\x00\n\x00b", "utf-8", 2),
        (b"a\x00\n\x00", "utf-16", 1),
    ],
)
def test_invalid_bytes_are_refused_naming_the_line_and_the_setting(content, encoding, line, size):
    with pytest.raises(FtranError) as raised:
        list(text_blocks(io.BytesIO(content), encoding, size))
    assert raised.value.code == Code.UNREADABLE
    assert f"Line {line} " in raised.value.message
    assert "`encoding`" in raised.value.hint

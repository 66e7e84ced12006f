import gzip
import io
import zipfile

import pytest
import xlsxwriter

from ftran.errors import Code, FtranError
from tests.intake.opening import DATA, opened
from tests.locations.site import fails


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return buffer.getvalue()


PACKERS = {"gzip": lambda data: gzip.compress(data, mtime=0), "zip": lambda data: zipped({"é.csv": data})}
each_packer = pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)


@each_packer
def test_a_packed_file_is_known_by_its_bytes_and_bounded(local_site, pack):
    assert opened(local_site, pack(bytes(1000)), max_file_bytes=1000) == bytes(1000)
    with fails(Code.TOO_LARGE, "once unpacked"):
        opened(local_site, pack(bytes(1001)), max_file_bytes=1000)


def test_every_part_of_a_joined_gzip_is_read(local_site):
    assert opened(local_site, gzip.compress(DATA[:9]) + gzip.compress(DATA[9:])) == DATA


def test_a_macs_own_files_do_not_count(local_site):
    members = {"out/": b"", "out/a.csv": DATA, "__MACOSX/out/._a.csv": b"x", "out/.DS_Store": b"x"}
    assert opened(local_site, zipped(members)) == DATA


@each_packer
def test_a_workbook_is_left_whole_but_its_wrapper_is_unpacked(local_site, pack):
    buffer = io.BytesIO()
    xlsxwriter.Workbook(buffer, {"in_memory": True}).close()
    book = buffer.getvalue()
    assert opened(local_site, book, file='format = "xlsx"') == book
    assert opened(local_site, pack(book), file='format = "xlsx"') == book
    with fails(Code.UNREADABLE, "is a workbook"):
        opened(local_site, book)


@pytest.mark.parametrize(
    ("members", "method", "saying"),
    [
        ({"a": DATA, "b": DATA}, zipfile.ZIP_STORED, "2 files"),
        ({}, zipfile.ZIP_STORED, "0 files"),
        ({"a": DATA}, zipfile.ZIP_BZIP2, "not Deflate"),
    ],
)
def test_an_archive_that_is_not_one_ordinary_file_is_refused(local_site, members, method, saying):
    with fails(Code.UNREADABLE, saying):
        opened(local_site, zipped(members, method))


@each_packer
def test_an_archive_cut_anywhere_is_refused(local_site, pack):
    packed = pack(DATA)
    for length in range(len(packed)):
        with fails(Code.UNREADABLE):
            opened(local_site, packed[:length], "a.csv.gz")


@each_packer
def test_no_damaged_byte_changes_what_is_read(local_site, pack):
    packed = pack(DATA)
    for place in range(4, len(packed)):
        damaged = bytearray(packed)
        damaged[place] ^= 0x81
        try:
            assert opened(local_site, damaged) == DATA
        except FtranError as error:
            assert error.code in (Code.UNREADABLE, Code.TOO_LARGE)

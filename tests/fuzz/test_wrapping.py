"""Zips, gzips and checksum files: what is taken from a damaged one is still what was sent."""

import gzip
import hashlib
import io
import zipfile
from functools import cache

import pytest

from ftran.config.home import Home
from ftran.intake.checksum import stated_digests
from ftran.intake.unpack import is_packed, unpack
from tests.formats import xlsx_samples
from tests.fuzz.mutation import fuzzed, mutated, outcome
from tests.locations.site import request_type

DATA = b"id,amount\n007,10.50\n" * 3
BYTES = [*(bytes([value]) for value in (0, 1, 8, 12, 14, 32, 64, 128, 255)), b"\xff" * 4, b"PK\x06\x07"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    (folder / "ftran.toml").touch()
    return Home.load(folder)


def damaged(rng, data):
    if rng.random() < 0.3:
        return mutated(rng, data, BYTES)
    for token in rng.choices(BYTES, k=rng.randint(1, 3)):
        at = rng.randrange(len(data))
        data = data[:at] + token + data[at + len(token) :]
    return data


def zipped(method, wide):
    stream = io.BytesIO()
    member = zipfile.ZipInfo("é.csv")
    member.compress_type = method
    with zipfile.ZipFile(stream, "w") as archive, archive.open(member, "w", force_zip64=wide) as file:
        file.write(DATA)
    return stream.getvalue()


@fuzzed(300)
def test_a_damaged_archive_is_refused_or_gives_what_was_packed(home, rng):
    whole = zipped(rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]), rng.random() < 0.5)
    content = damaged(rng, rng.choice([whole, whole, gzip.compress(DATA, mtime=0)]))
    if plain := outcome(unpack, "a.csv", io.BytesIO(content), request_type(), home.master, home):
        with plain:
            assert plain.read() == (DATA if content[:2] == b"PK" else gzip.decompress(content)), content
        assert is_packed(content)


@cache
def workbook():
    return xlsx_samples.workbook([["id", "amount"], ["007", 1.5]])


@fuzzed(40)
def test_a_damaged_workbook_is_refused_or_gives_its_records(rng):
    found = outcome(xlsx_samples.records, damaged(rng, workbook()))
    assert found is None or [(record["id"], record["amount"]) for record in found] == [("007", "1.5")]


@fuzzed(200)
def test_a_checksum_file_gives_only_digests_that_it_holds(rng):
    digest = hashlib.sha256(DATA).hexdigest()
    line = rng.choice(["{}", "{}  a.csv\n{}  b.csv", "SHA256 (in/a.csv) = {}", "\\{} *C:\\a.csv\r\n"])
    text = mutated(rng, line.format(digest, "0" * 32), [*"\n\r\0 *()=\\/é\ufeffg", "a.csv"])
    sidecar = text.encode(rng.choice(["utf-8", "utf-16"]))
    for stated in stated_digests("a.csv", sidecar):
        assert len(bytes.fromhex(stated)) in (16, 20, 32, 64)
        assert stated in text.lower()
    assert all(map(str.isalnum, stated_digests("a.csv", damaged(rng, sidecar or b"\0"))))

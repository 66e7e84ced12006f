import hashlib

import pytest

from ftran.errors import Code
from tests.intake.opening import DATA, opened
from tests.locations.site import fails

RIGHT = hashlib.sha256(DATA).hexdigest()
WRONG = hashlib.sha256(b"other").hexdigest()


@pytest.mark.parametrize("algorithm", ["md5", "sha1", "sha256", "sha512"])
def test_each_algorithm_passes_the_file_and_no_other(site, algorithm):
    site.drop("a.csv.checksum", hashlib.new(algorithm, DATA).hexdigest().encode())
    assert opened(site, DATA, validate_checksum=True) == DATA
    with fails(Code.CHECKSUM_FAILED, algorithm.upper()):
        opened(site, DATA[:-1], validate_checksum=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        f"{RIGHT.upper()}\r\n",
        f"{RIGHT}  a.csv\n",
        f"{RIGHT} *a.csv\r\n",
        f"{RIGHT}  /out/{WRONG}.csv\n",
        f"SHA256 (a.csv) = {RIGHT}\n",
        f"SHA2-256(a.csv)= {RIGHT}\n",
        f"SHA256 hash of a.csv:\r\n{RIGHT}\r\nCertUtil: -hashfile command completed successfully.\r\n",
        f"{WRONG}  b.csv\n{RIGHT}  ./a.csv\n",
    ],
)
def test_a_checksum_is_read_as_tools_write_it(local_site, text, encoding):
    local_site.drop("a.csv.checksum", text.encode(encoding))
    assert opened(local_site, DATA, validate_checksum=True) == DATA


def test_the_sidecars_suffix_may_be_in_upper_case(local_site):
    local_site.drop("A.CSV.CHECKSUM", RIGHT.encode())
    assert opened(local_site, DATA, "A.CSV", validate_checksum=True) == DATA


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        (None, "a.csv.checksum is missing"),
        ("", "is empty"),
        (WRONG, f"is {RIGHT}, but its checksum file says {WRONG}"),
        (RIGHT[:-1], "holds no MD5"),
        (f"{RIGHT}  b.csv\n{WRONG}  a.csv\n", "says"),
        (f"{RIGHT}\n{WRONG}\n", "says"),
        pytest.param("f" * 1_000_000, "holds no MD5", id="huge"),
    ],
)
def test_a_missing_empty_or_wrong_checksum_rejects_the_file(local_site, text, saying):
    if text is not None:
        local_site.drop("a.csv.checksum", text.encode())
    with fails(Code.CHECKSUM_FAILED, saying):
        opened(local_site, DATA, validate_checksum=True)
    assert opened(local_site, DATA) == DATA

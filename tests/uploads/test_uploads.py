import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from ftran.errors import FtranError
from tests.uploads.conftest import CODE, NAMES, csv

CHUNKS = "SELECT count(*), max(length(chunk)) FROM ftran.file_request_original"


def test_uploads_wait_and_then_run_in_their_order(stock):
    stock.upload("C:\\work\\z.csv", csv("1,a,1,", "7,b,x,"), " INC1 ")
    stock.upload("a.csv", csv("1,a,2,"))
    assert (stock.jobs(), stock.counts()) == ([("UPLOADED", None)] * 2, {})
    (batch,) = stock.advance()
    assert ([file.file_name for file in batch.files.values()], stock.counts()) == (
        ["z.csv", "a.csv"],
        {"a": 2},
    )
    columns = "uploaded_by, status, total_records, failed_records, snow_ticket_id"
    assert stock.jobs(columns) == [("clerk", "COMPLETED", 2, 1, "INC1"), ("clerk", "COMPLETED", 1, 0, None)]
    assert stock.advance() == []


def test_the_views_list_templates_and_keep_errors_that_were_corrected(stock):
    stock.run("1.csv", csv("1,a,1,", "7,b,x,"))
    stock.site.ftran("correct", 1, stock.site.drop("2.csv", csv("7,b,2,"), "fixes"))
    assert stock.jobs("failed_records, status_details") == [(1, None), (0, "corrects 1")]
    columns = (
        "bbu_id, bbu_record_sequence_number, bbu_record ->> 'count', error_field, error_details->0->>'code'"
    )
    assert stock.site.sql(f"SELECT {columns} FROM mdm.bbu_error_history") == [
        (1, "7", "x", "count", "INVALID_VALUE")
    ]
    assert stock.site.sql("TABLE mdm.bbu_template_info") == [(CODE, f"{CODE}.xlsx", "Counts stock", NAMES)]


def test_a_stopped_upload_holds_back_its_own_type_and_rests_before_the_next_try(stock):
    stock.define(top="max_errors = 0")
    stock.define(code="BLK_OTHER")
    stock.upload("1.csv", csv("1,a,x,"))
    stock.upload("2.csv", csv("1,b,2,"))
    stock.upload("3.csv", csv("1,c,3,"), code="BLK_OTHER")
    assert [batch.error_code for batch in stock.advance()] == ["TOO_MANY_ERRORS", None]
    assert stock.jobs("status") == [("IN-COMPLETED",), ("UPLOADED",), ("COMPLETED",)]
    assert stock.advance() == []
    assert stock.site.ftran("uploads", "--max-errors", 1).exit == 0
    assert stock.counts() == {"b": 2, "c": 3}


def test_the_original_of_even_a_refused_upload_is_kept_in_chunks_until_it_is_purged(stock):
    content = random.Random(1).randbytes(2**21 + 5)
    assert stock.upload("1.xlsx", content).error_code == "UNREADABLE"
    assert (stock.written("download", 1), stock.site.sql(CHUNKS)) == (content, [(3, 2**20)])
    stock.advance()
    assert stock.jobs("status") == [("FAILED",)]
    stock.site.sql("UPDATE ftran.file_request SET accepted_at = '2001-01-01', closed_at = '2001-01-01'")
    stock.site.sql("UPDATE ftran.batch_run SET started_at = '2001-01-01'")
    stock.site.ftran("purge")
    assert stock.site.sql(CHUNKS) == [(0, None)]
    assert "PURGED" in stock.site.ftran("download", 1, "-o", stock.site.home / "again").stderr


def test_an_upload_over_the_limit_is_refused_and_not_kept(stock):
    stock.define(file="max_file_bytes = 40")
    assert stock.upload("1.csv", csv("1,a,1,", "2,b,2,")).error_code == "TOO_LARGE"
    assert stock.site.sql(CHUNKS) == [(0, None)]


def test_an_upload_needs_no_checksum_or_encryption_but_does_need_a_required_signature(stock, keyring):
    stock.site.configure(f'validate_checksum = true\nencryption = true\ngnupg_home = "{keyring.folder}"')
    file = stock.upload("1.csv", csv("1,a,1,"))
    assert (file.status, file.confidential) == ("PENDING", True)
    stock.define(file=f'signed_by = ["{keyring.fingerprint}"]')
    assert stock.upload("2.csv", csv("1,b,1,")).error_code == "DECRYPTION_FAILED"


@pytest.mark.parametrize(
    ("name", "more", "code"),
    [
        ("1.pdf", {}, "WRONG_EXTENSION"),
        ("1\0.csv", {}, "INVALID_UPLOAD"),
        ("1.csv", {"ticket": "a\nb"}, "INVALID_UPLOAD"),
        ("1.csv", {"email": "a@example.com"}, "INVALID_CONFIG"),
    ],
)
def test_a_wrong_name_ticket_or_address_is_said_at_once(stock, name, more, code):
    with pytest.raises(FtranError) as raised:
        stock.upload(name, csv("1,a,1,"), **more)
    assert raised.value.code == code


def test_uploads_at_once_are_each_applied_once(stock):
    def hand_in(number):
        stock.upload(f"{number}.csv", csv(f"1,a,{number % 6},"))
        stock.advance()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(hand_in, range(8)))
    outcomes = "SELECT status, count(*), sum(processed), count(closed_at) FROM ftran.file_request GROUP BY 1"
    assert sorted(stock.site.sql(outcomes)) == [("COMPLETE", 6, 6, 6), ("REJECT", 2, 0, 2)]

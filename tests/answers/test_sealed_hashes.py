"""After an erasure no hash in a dump confirms a guess, and a record that comes again is still known."""

import hashlib
import shutil

import polars as pl
import pytest

from ftran.config.home import Home
from ftran.engine.context import Engine
from ftran.features.erase import hashes as sealing
from ftran.features.feeds import refused
from ftran.features.ingest import ingest
from ftran.features.ingest.body import read_post
from ftran.services.stages import post_keys
from ftran.store import files, frames
from tests.answers import books
from tests.answers.books import find, run
from tests.answers.test_erase import CODE, erase
from tests.recovery.backups import Killed

WITHOUT_ID = books.PAYMENTS.replace('record_id = ["ref"]', "")


def hashes_in(site):
    """All that whoever guesses the records could work out, each as a dump would spell it."""
    texts = "SELECT unnest(ARRAY[sha256, records_sha256]) FROM ftran.file_request UNION SELECT "
    texts += "unnest(ARRAY[key_hash, content_hash])::text FROM ftran.ingest_key"
    found = {text for (text,) in site.sql(texts) if text}
    for (block,) in site.sql(
        "SELECT block FROM ftran.record_ids UNION SELECT block FROM ftran.record_digests"
    ):
        for number in frames.unpack(block).select(pl.col(pl.UInt64)).unpivot()["value"]:
            found |= {str(number), number.to_bytes(8, "little")[:4].hex() if number >= 2**32 else str(number)}
    return found


def post(site, ref):
    body = f'{{"records": [{{"ref": "{ref}", "payer": "{CODE}", "amount": 1}}], "idempotency_keys": ["k"]}}'
    with Engine(Home.load(site.home), "sender") as engine:
        request_type = engine.home.request_type("PAYMENTS")
        places = ingest.take(engine, request_type, read_post(body.encode(), "whole post"))
    return places


def keys_of_posts(site):
    with Engine(Home.load(site.home), "sender") as engine:
        return post_keys(engine.connection, files.get(engine.connection, 3), [1])


def test_no_hash_is_left_in_clear_and_nothing_is_applied_twice_on_any_host(site):
    books.set_up(site, 'receipt_path = "@SHARED_DIR/receipts"')
    site.request_type(WITHOUT_ID, "OTHER")
    run(site, "CUSTOMERS", f"{CODE},Zelda,z@x,1")
    run(site, "PAYMENTS", purged := f"P1,{CODE},1,")
    site.ftran("purge", "--older-than", 0)
    run(site, "PAYMENTS", kept := f"P2,{CODE},2,")
    site.drop("a.csv", without_id := books.csv("PAYMENTS", f"Q1,{CODE},3,", f"Q2,{CODE},4,"))
    site.run(code="OTHER")
    site.drop("b.csv", books.csv("PAYMENTS", f"Q3,{CODE},5,"))
    site.run(code="OTHER")
    posted, keys, hashes = post(site, "P3"), keys_of_posts(site), hashes_in(site)
    assert hashlib.sha256(without_id.encode()).hexdigest() in hashes
    before = books.dump(site)
    assert all(one in before for one in hashes if len(one) > 8)

    erase(site, "--yes")
    after = books.dump(site)
    assert [one for one in hashes if one in after] == []
    (key,) = (site.home / "var/erasure-keys").iterdir()
    assert key.read_text().strip() not in after
    (in_archive,) = site.shared.glob("**/erasure-keys/*")
    assert [path.stat().st_mode & 0o077 for path in (key.parent, in_archive)] == [0, 0]

    shutil.rmtree(key.parent)  # As on another host, which takes it from the archive.
    assert run(site, "PAYMENTS", purged, kept, f"P4,{CODE},1,").counts == (1, 0, 2, 0)
    assert post(site, "P3") == posted and keys_of_posts(site) == keys
    site.drop("c.csv", without_id)
    assert "DUPLICATE_FILE" in site.run(code="OTHER").output
    site.drop("d.csv", books.csv("PAYMENTS", f"Q1,{CODE},3,", f"Q5,{CODE},6,"))
    assert "OVERLAP" in site.run(code="OTHER").output
    site.ftran("decline", site.sql("SELECT max(file_id) FROM ftran.file_request")[0][0])
    # Small runs of the index have been merged since.
    index = "".join(lows.hex() for (lows,) in site.sql("SELECT lows FROM ftran.hash_page"))
    assert not any(one in index for one in hashes)
    assert find(site, "P4") and "No erasure key" in site.ftran("recover", "--give-up", "erasure-key").output

    for folder in (key.parent, *site.shared.glob("**/erasure-keys")):
        shutil.rmtree(folder)
    stopped = run(site, "PAYMENTS", f"P4,{CODE},1,", f"P5,{CODE},1,")
    assert "SETUP_FAULT" in stopped.output and f"erasure key {key.name}" in stopped.output
    assert site.ftran("recover", "--give-up", "erasure-key").exit == 0
    assert site.run(code="PAYMENTS").counts == (1, 0, 1, 0)


def test_other_files_stand_as_they_did_and_hashes_that_are_made_later_are_sealed_too(site, monkeypatch):
    books.set_up(site)
    site.sql("INSERT INTO customer VALUES (%s)", CODE)
    run(site, "PAYMENTS", f"P1,{CODE},1,")
    site.ftran("purge", "--older-than", 0)
    site.drop("early.csv", "a,b\n1,2\n")
    site.run(code="CUSTOMERS")
    site.request_type(
        'key = []\nfields = [{ name = "a" }]\nservices = [{ kind = "sql", file = "no.sql" }]',
        "CUSTOMERS",
        no="SELECT record_no, a FROM records LIMIT 0",
    )
    site.drop("again.csv", "a,b\n1,2\n")
    assert (done := site.run(code="CUSTOMERS")).exit == 0, done.output

    def killed(*_):
        raise Killed

    # Or an upgrade that is killed here would take the earlier erasures' hashes for sealed.
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(sealing, "_of_files", killed)
        erase(site, "--yes")
    assert site.sql("TABLE ftran.erasure_key") == []
    erase(site, "--yes")
    with Engine(Home.load(site.home), "operator") as engine:
        assert files.get(engine.connection, 2).sealed_at and not files.get(engine.connection, 3).sealed_at
        assert refused.outstanding(engine.connection, engine.home, None) == []

    # As for a file that the first release purged.
    site.sql(
        "UPDATE ftran.file_request SET compared_by = NULL, sampled = NULL, sample_no = NULL WHERE file_id = 1"
    )
    site.sql("DELETE FROM ftran.record_ids")
    assert site.ftran("db", "migrate").exit == 0
    stored = "SELECT left(records_sha256, 12), left(encode(block, 'escape'), 12) FROM ftran.file_request"
    assert site.sql(f"{stored} JOIN ftran.record_ids USING (file_id)") == [("ftran-sealed",) * 2]

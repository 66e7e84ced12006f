import hashlib
import io
import random
import socket
import sys

import pytest

from ftran.errors import Code
from ftran.intake import archive
from ftran.intake.downloads import Downloads
from ftran.intake.locations import s3, s3_client
from tests.locations.site import Site, fails

CONDITIONS = ("HTTP_IF_MATCH", "HTTP_IF_NONE_MATCH", "HTTP_X_AMZ_COPY_SOURCE_IF_MATCH")
PART = 5 * 2**20


@pytest.fixture
def site(tmp_path, bucket):
    with Site(tmp_path, bucket.location_toml(prefix="drop")) as site:
        yield site


def is_copy(request):
    return "HTTP_X_AMZ_COPY_SOURCE" in request


def is_delete(request):
    return request["REQUEST_METHOD"] == "DELETE"


def once(is_due, action):
    actions = [action]
    return lambda request: actions.pop()(request) if actions and is_due(request) else None


def taken(site, name, file_id=1):
    entry = site.folder.stat(name)
    download = Downloads(site.folder).fetch(entry, site.settings())
    return archive.Original(site.folder, name, entry.stamp, download.sha256, file_id)


def move(site, original):
    return archive.move(original, site.locations.folder("@SHARED_DIR/archive"), site.settings()).outcome


def objects(bucket):
    return {key.removeprefix("drop/"): bucket.get(key) for key in bucket.listing()}


def test_a_listing_has_every_page_and_no_marker_of_a_folder(site, bucket, monkeypatch):
    site.folder.require(Code.INVALID_PATH, writable=True)
    site.locations.folder("@SHARED_DIR/new/a").can_make(Code.INVALID_PATH)
    assert bucket.listing() == []
    names = sorted(["a.csv", "é [1]+%20&.csv", "b c.csv", "both", "z.csv"])
    for key in ("in", "in/", "in/sub", "in/sub/", "in/old_$folder$"):
        bucket.put(f"drop/{key}", b"")
    for key in (*names, "both/x.csv", "deep/x.csv", "/x.csv", "../in2/x.csv"):
        bucket.put(f"drop/in/{key}", b"1")
    bucket.put("drop/inbox.csv", b"1")
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "2")
    asked = []
    bucket.server.hook = lambda request: asked.append(request["QUERY_STRING"])
    entries = site.folder.entries()
    assert [entry.name for entry in entries] == names and "continuation-token" in asked[-1]
    assert entries == [site.folder.stat(name) for name in names]
    assert site.folder.is_folder() and site.folder.child("deep").is_folder() and not site.folder.stat("deep")
    bucket.put("drop/in/a.csv", b"2")
    assert site.folder.stat("a.csv").stamp != entries[0].stamp


def test_a_large_file_is_written_and_moved_in_parts_and_a_failure_leaves_nothing(site, bucket, monkeypatch):
    monkeypatch.setattr(s3, "_PART_BYTES", PART)
    monkeypatch.setattr(s3, "_COPY_BYTES", PART)
    for size in (0, PART + 1):
        data = random.Random(size).randbytes(size)
        site.folder.put("a.csv", io.BytesIO(data))
        assert archive.sha256_of(site.folder.blocks("a.csv")) == hashlib.sha256(data).hexdigest()

    def broken():
        yield data * 2
        raise KeyError

    with pytest.raises(KeyError):
        site.folder.write("a.csv", broken(), replace=True)
    ranges = []
    bucket.server.hook = lambda request: ranges.append(request.get("HTTP_X_AMZ_COPY_SOURCE_RANGE"))
    assert move(site, taken(site, "a.csv")) == "moved"
    assert [*filter(None, ranges)] == [f"bytes=0-{PART - 1}", f"bytes={PART}-{PART}"]
    assert objects(bucket) == {"archive/1/a.csv": data} and not bucket.unfinished_uploads()


def test_a_write_never_overwrites_and_knows_its_own_object_when_an_answer_is_lost(site, bucket):
    def is_put(request):
        return request["REQUEST_METHOD"] == "PUT"

    bucket.server.hook = once(is_put, lambda _: bucket.put("drop/in/a.csv", b"theirs"))
    for _ in range(2):
        with pytest.raises(FileExistsError):
            site.folder.write("a.csv", [b"ours"], replace=False)

    def lose_answer(request):
        bucket.server.moto(request, lambda *_: None)
        return 500, "InternalError"

    bucket.server.hook = once(is_put, lose_answer)
    site.folder.write("b.csv", [b"ours"], replace=False)
    assert objects(bucket) == {"in/a.csv": b"theirs", "in/b.csv": b"ours"}


def test_a_staged_file_is_unseen_until_one_step_publishes_it(site, bucket):
    storage, path = site.folder.storage, site.folder.path / "a.csv"
    upload = storage.stage(path, [b"ours"])
    assert storage.is_staged(path, upload) and bucket.listing() == []
    bucket.put("drop/in/a.csv", b"theirs")
    with pytest.raises(FileExistsError):
        storage.publish(path, upload)
    bucket.delete("drop/in/a.csv")
    storage.publish(path, upload)
    assert not storage.is_staged(path, upload) and objects(bucket) == {"in/a.csv": b"ours"}


@pytest.mark.parametrize(("step", "outcome"), [(is_copy, "changed"), (is_delete, "moved")])
def test_an_object_that_is_replaced_during_its_move_stays_and_the_archive_has_what_was_read(
    site, bucket, step, outcome
):
    bucket.put("drop/in/a.csv", b"read")
    original = taken(site, "a.csv")
    bucket.server.hook = once(step, lambda _: bucket.put("drop/in/a.csv", b"next"))
    assert move(site, original) == outcome
    assert objects(bucket) == {"archive/1/a.csv": b"read", "in/a.csv": b"next"}


def test_a_move_that_stopped_after_its_copy_is_finished_on_a_server_without_conditions(site, bucket):
    bucket.put("drop/archive/1/a.csv", b"of another database")
    bucket.put("drop/in/a.csv", b"read")
    original = taken(site, "a.csv")
    bucket.server.hook = lambda request: is_delete(request) and (403, "AccessDenied")
    with fails(Code.ARCHIVE_FAILED, f"rights on s3://{bucket.name}/drop/in"):
        move(site, original)
    bucket.server.hook = lambda request: request.keys() & CONDITIONS and (501, "NotImplemented")
    assert move(site, original) == "moved"
    assert objects(bucket) == {"archive/1/a.csv": b"of another database", "archive/1-2/a.csv": b"read"}


def test_each_refusal_names_its_cause(tmp_path, bucket, monkeypatch):
    def look(toml):
        with Site(tmp_path, toml) as site:
            site.folder.require(Code.INVALID_PATH)
            return site.folder.stat("a.csv")

    monkeypatch.setattr(s3_client, "_TRIES", 1)
    toml = bucket.location_toml()
    for status, said, code in [
        (403, "SignatureDoesNotMatch", Code.LOGIN_REFUSED),
        (403, "AccessDenied", Code.INVALID_PATH),
        (503, "SlowDown", Code.INTERRUPTED),
    ]:
        bucket.server.hook = lambda _, refusal=(status, said): refusal
        with fails(code, said):
            look(toml)
    bucket.server.hook = lambda request: request["REQUEST_METHOD"] == "HEAD" and (403, "")
    assert look(toml) is None
    with socket.create_server(("127.0.0.1", 0)) as silent, fails(Code.INTERRUPTED, "Cannot reach"):
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        look(f"{toml.replace(bucket.server.endpoint, endpoint)}timeout_seconds = 0.05")
    for code, saying, wrong in [
        (Code.INVALID_PATH, "does not exist", toml.replace(bucket.name, "absent")),
        (Code.INVALID_CONFIG, "not a bucket and a prefix", toml.replace("s3://", "s3://id:secret@")),
        (Code.INVALID_CONFIG, "only for a url that begins with sftp", f'{toml}key_file = "id"'),
        (Code.INVALID_CONFIG, "Give both", f'{toml}access_key_id = "id"'),
        (Code.LOGIN_REFUSED, "(absent) could not be found", f'{toml}profile = "absent"'),
    ]:
        with fails(code, saying):
            look(wrong)
    monkeypatch.setitem(sys.modules, "botocore.session", None)
    for module in (s3, s3_client):
        monkeypatch.delitem(sys.modules, module.__name__)
    with fails(Code.SETUP_FAULT, "pip install '.[s3]'"):
        look(toml)

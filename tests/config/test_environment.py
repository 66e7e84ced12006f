import os
import re
import shutil

import pytest
from botocore.auth import SigV4Auth
from msgspec import inspect

from ftran.config import home
from ftran.config.home import Home
from ftran.errors import Code
from ftran.intake.pgp import check_keys
from ftran.reference.keys import models_in
from tests.fixtures.odd_sftp import PASSWORD
from tests.fixtures.webhook import SECRET as SIGNING_SECRET
from tests.locations.site import Site, fails, request_type

SECRET = "s3cr3t"


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(text, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        (tmp_path / "ftran.toml").write_text(text)
        return Home.load(tmp_path)

    monkeypatch.delenv("FTRAN_DATABASE_URL", raising=False)
    return load


def test_a_variable_gives_one_value_of_any_type_and_can_add_nothing(load):
    hostile = '"\n[database]\nurl = "x" ${N} $${ \\'
    loaded = load(
        """# ${IN_A_COMMENT}
        master = { archive = "${ON}", unit_records = "${N}0", settle_seconds = "${EMPTY:-0.5}" }
        database.url = "${UNSET:-}"
        [feeds.a]
        request_type = "T"
        path = "@SHARED_DIR/${UNSET:-test}/$N/$${N}/$$"
        ignore = ["${N:-other}%"]
        values = { text = "${HOSTILE}", run_env = "${N}" }
        max_file_bytes = "${N}"
        """,
        ON="false",
        N="12",
        EMPTY="",
        HOSTILE=hostile,
    )
    feed, master = loaded.feeds["a"], loaded.master
    assert (master.archive, master.unit_records, master.settle_seconds) == (False, 120, 0.5)
    assert (feed.path, feed.ignore) == ("@SHARED_DIR/test/$N/${N}/$$", ("12%",))
    assert feed.values == {"text": hostile, "run_env": "12"} and loaded.database_url is None
    assert loaded.feed_overrides["a"] == {"max_file_bytes": 12}
    assert load('database.url = "${UNSET}"', FTRAN_DATABASE_URL="dbname=given").database_url == "dbname=given"


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        (
            'database.url = "${EMPTY}"\nmail.host = "${UNSET}"',
            "EMPTY (for database.url), UNSET (for mail.host)",
        ),
        ('master.archive_path = "${A"', "names no variable"),
        ('master.archive_path = "${A-b}"', "write $${"),
        ('master.archive_path = "${A:-${B}}"', "names no variable"),
        ("master.unit_records = ${N}", "goes in quotes"),
        ('master.unit_records = "${VALUE}"', "master.unit_records cannot be the value of ${VALUE}"),
        ('alerts.email = ["${VALUE}"]', "alerts.email[1] cannot be the value of ${VALUE}"),
        ('master.passphrase_env = "${VALUE}"', "takes a variable's name"),
        ('master.passphrase_file = "${VALUE}"', "ends in _env"),
        ('master.passphrase_env = "UNSET"', "no value for UNSET"),
        (
            'master = { passphrase_env = "A", passphrase_file = "a" }',
            "both passphrase_file and passphrase_env",
        ),
    ],
)
def test_a_mistake_names_the_variable_and_never_its_value(load, text, saying):
    with fails(Code.INVALID_CONFIG, saying) as caught:
        loaded = load(text, EMPTY="", VALUE=SECRET)
        loaded.secret(loaded.master.passphrase_file, loaded.master.passphrase_env)
    assert SECRET not in caught.value.text + caught.value.hint


def test_each_secret_has_a_variable_and_either_source_overrides_both(load):
    for model, _ in models_in(inspect.type_info(home.WrittenSections), ""):
        keys = set(model.__struct_fields__)
        files = {key for key in keys if key.endswith("_file")} - {"ca_file", "tls_cert_file"}
        assert {f"{key.removesuffix('file')}env" for key in files} <= keys
    feed = 'feeds.a = { request_type = "T", path = "in", passphrase_env = "P" }'
    loaded = load(f'master.passphrase_file = "absent"\n{feed}', P=f"{SECRET}\n")
    settings = loaded.settings(request_type(), "a")
    assert loaded.secret(settings.passphrase_file, settings.passphrase_env) == SECRET


def test_a_run_takes_its_password_s3_key_and_signing_secret_from_variables(
    site, odd, bucket, webhook, monkeypatch
):
    odd.has(logins=("password",))
    far = re.sub(r"key_file = .*\npassword_file = .*", 'password_env = "FAR"', odd.location_toml())
    store = bucket.location_toml("STORE", more='access_key_id = "ours"\nsecret_access_key_env = "STORE"')
    alerts = f'[alerts]\nwebhooks = {{ ops = "{webhook.url}" }}\nsecret_env = "HOOK"'
    site.configure('receipt_path = "@STORE/receipts"', far + store + alerts)
    site.request_type('process = false\nfields = [{ name = "id" }]\nfooter = { tag = "END" }')
    odd.drop("A.csv", "id\n1\n")
    run = ("run", "--request-type", "T", "--file-path", "@FAR/in")
    assert "no value for FAR" in site.ftran(*run).stderr
    secrets = {"FAR": PASSWORD, "STORE": SECRET, "HOOK": SIGNING_SECRET}
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)
    signed_with, sign = set(), SigV4Auth.signature
    # moto checks no signature.
    monkeypatch.setattr(
        SigV4Auth, "signature", lambda auth, *rest: signed_with.add(auth.credentials[:2]) or sign(auth, *rest)
    )
    done = site.ftran(*run)
    assert done.exit == 3 and not any(secret in done.output for secret in secrets.values())
    assert signed_with == {("ours", SECRET)} and bucket.listing() and "file_refused" in webhook.kinds


def test_a_key_from_the_environment_logs_in_and_does_not_reach_gpg(tmp_path, sshd, keyring, monkeypatch):
    monkeypatch.setenv("BANK_KEY", sshd.key_file.read_text().strip())
    location = sshd.location_toml(tmp_path / "shared").replace("key_file =", 'key_env = "BANK_KEY" #')
    spy = tmp_path / "gpg"
    spy.write_text(f'#!/bin/sh\nenv >> {tmp_path}/seen\nexec {shutil.which("gpg")} "$@"\n')
    spy.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with Site(tmp_path, location) as site:
        assert site.folder.is_folder()
        assert keyring.fingerprint in check_keys(site.settings(gnupg_home=str(keyring.folder)), site.home)
    seen = (tmp_path / "seen").read_text()
    assert "PATH=" in seen and "BANK_KEY" not in seen

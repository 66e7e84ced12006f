import gzip
import hashlib
import random
import socket
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

from ftran.demo.sender import new_keyring
from ftran.errors import Code, FtranError
from ftran.intake.downloads import Scratch
from ftran.intake.gpg import Gpg, short_path
from ftran.intake.pgp import check_keys
from tests.fixtures.pgp import add_signing_subkey, delete_secret_key, encrypt_with_passphrase, run_gpg, sign
from tests.intake.opening import DATA, opened
from tests.locations.site import fails

LONG_AGO = ("--faked-system-time", "20200101T000000!")
LARGE = random.Random(1).randbytes(3_000_000)


def using(keyring, *signers, **more):
    return {"encryption": True, "gnupg_home": str(keyring.folder), "signed_by": signers, **more}


def revoke(ring, mark):
    revocation = (ring.folder / "openpgp-revocs.d" / f"{mark}.rev").read_bytes()
    assert ring.gpg().import_keys(revocation.replace(b":-----BEGIN", b"-----BEGIN")).n_revoc == 1


@pytest.fixture(scope="module")
def signed(keyring, sender_keyring, tmp_path_factory):
    """By kind of signer: its fingerprint, and DATA signed by it and encrypted to us."""
    with new_keyring(tmp_path_factory.mktemp("signers"), "unknown") as them:
        them.import_public_keys(keyring)
        marks = {kind: them.add_key(kind) for kind in ("good", "other", "revoked")}
        marks["expired"] = them.add_key("expired", *LONG_AGO, expires="1d")
        add_signing_subkey(them, marks["good"])
        marks["unknown"] = them.fingerprint

        def make(*kinds):
            options = [word for kind in kinds for word in ("--local-user", marks[kind])]
            then = (*LONG_AGO, "--ignore-time-conflict", "--ignore-valid-from") * ("expired" in kinds)
            return them.encrypt(DATA, "--sign", *options, *then, to=keyring.fingerprint)

        files = {kind: (marks[kind], make(kind)) for kind in marks}
        files["both"] = (marks["good"], make("unknown", "good"))
        files["unsigned"] = (marks["good"], keyring.encrypt(DATA))
        altered = sign(them, DATA, "-z0", "-u", marks["good"]).replace(b"10.50", b"99.50")
        files["altered"] = (marks["good"], keyring.encrypt(altered, "--no-literal", "-z0"))
        revoke(them, marks["revoked"])
        known = [mark for kind, mark in marks.items() if kind != "unknown"]
        keyring.import_public_keys(them, *known)
        files["not ours"] = ("", them.encrypt(LARGE))
        return files


@pytest.mark.parametrize("options", [(), ("--armor",), ("-z0",), ("--throw-keyids",)])
@pytest.mark.parametrize("data", [b"", DATA, LARGE], ids=len)
def test_binary_and_armoured_files_give_their_plaintext(local_site, keyring, options, data):
    assert opened(local_site, keyring.encrypt(data, *options), **using(keyring)) == data


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_armour_saved_on_windows_is_read(local_site, keyring, start):
    armoured = start + keyring.encrypt(DATA, "--armor").replace(b"\n", b"\r\n") + b"\r\n"
    assert opened(local_site, armoured, **using(keyring)) == DATA


def test_checksum_signature_and_packing_work_together_on_sftp(sftp_site, keyring, sender_keyring):
    dropped = sender_keyring.encrypt(gzip.compress(DATA), to=keyring.fingerprint, sign=True)
    sftp_site.drop("a.csv.gz.gpg.checksum", hashlib.sha256(dropped).hexdigest().encode())
    changes = using(keyring, sender_keyring.fingerprint.lower(), validate_checksum=True)
    assert opened(sftp_site, dropped, "a.csv.gz.gpg", **changes) == DATA


@pytest.mark.parametrize("kind", ["good", "unsigned", "unknown", "expired", "revoked"])
def test_without_signed_by_any_signature_or_none_will_do(local_site, keyring, signed, kind):
    assert opened(local_site, signed[kind][1], **using(keyring)) == DATA


@pytest.mark.parametrize("kind", ["good", "both"])
def test_one_signature_by_a_listed_key_or_its_subkey_is_enough(local_site, keyring, signed, kind):
    assert opened(local_site, signed[kind][1], **using(keyring, signed[kind][0])) == DATA


@pytest.mark.parametrize(
    ("kind", "saying"),
    [
        ("unsigned", "not signed"),
        ("other", "not in signed_by"),
        ("unknown", "not in signed_by"),
        ("expired", "expired key"),
        ("revoked", "revoked key"),
        ("altered", "does not match"),
    ],
)
def test_with_signed_by_any_other_file_is_refused(local_site, keyring, signed, kind, saying):
    listed = [signed[name][0] for name in ("good", "expired", "revoked")]
    with fails(Code.DECRYPTION_FAILED, saying):
        opened(local_site, signed[kind][1], **using(keyring, *listed))


BAD_FILES = {
    "cut": (lambda ring: ring.encrypt(LARGE)[:-1000], "cut short"),
    "cut armour": (lambda ring: ring.encrypt(LARGE, "--armor")[:-1000], "cut short"),
    "tampered": (lambda ring: ring.encrypt(LARGE)[:-30] + bytes(30), "damaged"),
    "plain": (lambda ring: DATA * 500_000, "not an OpenPGP message"),
    "empty": (lambda ring: b"", "not an OpenPGP message"),
    "signed only": (lambda ring: sign(ring, DATA), "not encrypted"),
    "clear-signed": (lambda ring: sign(ring, DATA, clear=True), "not encrypted"),
    "stored": (lambda ring: run_gpg(ring, "--store", data=DATA), "not encrypted"),
    "passphrase": (lambda ring: encrypt_with_passphrase(ring, DATA, "x"), "with a passphrase"),
    "two": (lambda ring: ring.encrypt(DATA) * 2, "more than one"),
    "two armoured": (lambda ring: ring.encrypt(DATA, "--armor") * 2, ""),
    "cut inside": (
        lambda ring: ring.encrypt(
            run_gpg(ring, "--store", "-z0", data=DATA)[:-3], "--no-literal", "--throw-keyids"
        ),
        "cut short",
    ),
    "second cut": (lambda ring: ring.encrypt(DATA, "-a") + ring.encrypt(DATA, "-a")[:40], ""),
    "plain before": (lambda ring: run_gpg(ring, "--store", "-z0", data=DATA) + ring.encrypt(DATA), ""),
    "plain after": (lambda ring: ring.encrypt(DATA) + run_gpg(ring, "--store", "-z0", data=DATA), ""),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_anything_but_one_whole_encrypted_message_is_refused(local_site, keyring, kind):
    make, saying = BAD_FILES[kind]
    with fails(Code.DECRYPTION_FAILED, saying):
        opened(local_site, make(keyring), **using(keyring))


def test_a_second_message_cannot_hide_behind_an_unknown_signature(local_site, keyring, signed):
    mark, first = signed["both"]
    for rest in (first, run_gpg(keyring, "--store", "-z0", data=DATA)):
        with fails(Code.DECRYPTION_FAILED):
            opened(local_site, first + rest, **using(keyring, mark))


@pytest.mark.parametrize("options", [(), ("--throw-keyids",)])
def test_a_file_also_encrypted_to_its_sender_is_read(local_site, keyring, sender_keyring, options):
    marks = [keyring.fingerprint, sender_keyring.fingerprint]
    for first, second in (marks, marks[::-1]):
        dropped = sender_keyring.encrypt(DATA, "--recipient", second, *options, to=first)
        assert opened(local_site, dropped, **using(keyring)) == DATA


def test_a_message_without_integrity_protection_has_its_own_cause_and_cure(local_site, keyring):
    for cipher in ("AES256", "AES128"):
        with pytest.raises(FtranError, match="has no integrity protection") as refusal:
            opened(local_site, keyring.encrypt(DATA, "--rfc2440", "--cipher-algo", cipher), **using(keyring))
        assert (refusal.value.code, "MDC" in refusal.value.hint) == (Code.DECRYPTION_FAILED, True)


def passphrase_first(message):
    """GnuPG 2.4 tries a message's passphrase before its keys. 2.2 does when that packet comes first."""
    middle = 2 + message[1]
    end = middle + 2 + message[middle + 1]
    return message[middle:end] + message[:middle] + message[end:]


@pytest.mark.parametrize("ours", ["", "ours"])
def test_a_file_to_both_our_key_and_a_passphrase_is_opened_with_the_key(local_site, tmp_path, ours):
    (tmp_path / "ours").write_text("ours\n")
    with new_keyring(tmp_path / "ring", passphrase=ours) as ring:
        settings = using(ring, passphrase_file=ours or None)
        dropped = replace(ring, passphrase="theirs").encrypt(DATA, "--symmetric")
        for message in (dropped, passphrase_first(dropped)):
            ring.stop_agent()
            assert opened(local_site, message, **settings) == DATA
            with fails(Code.DECRYPTION_FAILED, "cut short"):
                opened(local_site, message[:-5], **settings)


def test_the_passphrase_of_our_key_opens_no_message_by_itself(local_site, keyring, tmp_path):
    (tmp_path / "ours").write_text("ours\n")
    dropped = encrypt_with_passphrase(keyring, DATA, "ours")
    with fails(Code.DECRYPTION_FAILED, "with a passphrase"):
        opened(local_site, dropped, **using(keyring, passphrase_file="ours"))


def test_a_field_that_gpg_adds_to_a_valid_signature_is_no_signer(local_site, keyring, signed, monkeypatch):
    listed, decrypt_into = signed["good"][0], Gpg.decrypt_into

    def as_a_later_release(*arguments):
        report = decrypt_into(*arguments)
        return replace(report, lines=[line + [added] * (line[0] == "VALIDSIG") for line in report.lines])

    monkeypatch.setattr(Gpg, "decrypt_into", as_a_later_release)
    added = "0"
    assert opened(local_site, signed["good"][1], **using(keyring, listed)) == DATA
    added = listed
    with fails(Code.DECRYPTION_FAILED, "not in signed_by"):
        opened(local_site, signed["other"][1], **using(keyring, listed))


def test_a_file_for_another_key_is_refused(local_site, keyring, signed):
    with fails(Code.DECRYPTION_FAILED, "not ours"):
        opened(local_site, signed["not ours"][1], **using(keyring))


def test_damage_anywhere_is_the_files_fault_and_never_changes_the_plaintext(local_site, keyring):
    whole = keyring.encrypt(DATA)
    for place in range(0, len(whole), 9):
        damaged = bytearray(whole)
        damaged[place] ^= 0x10
        try:
            assert opened(local_site, damaged, **using(keyring)) == DATA
        except FtranError as error:
            assert error.code == Code.DECRYPTION_FAILED


def test_plaintext_is_bounded_to_the_byte(local_site, keyring):
    assert opened(local_site, keyring.encrypt(bytes(9000)), **using(keyring, max_file_bytes=9000)) == bytes(
        9000
    )
    for size in (9001, 9002, 5_000_000):
        with fails(Code.TOO_LARGE, "once decrypted"):
            opened(local_site, keyring.encrypt(bytes(size)), **using(keyring, max_file_bytes=9000))


def test_a_locked_key_in_a_long_home_needs_its_passphrase_and_never_blames_the_file(local_site, tmp_path):
    (tmp_path / "right").write_text("sésame €\r\n")
    (tmp_path / "wrong").write_text("other\n")
    with new_keyring(tmp_path / ("long " * 30), passphrase="sésame €") as ring:
        dropped = ring.encrypt(LARGE)
        ring.stop_agent()
        for file, saying in ((None, "passphrase is needed"), ("wrong", "does not unlock")):
            with fails(Code.SETUP_FAULT, saying):
                opened(local_site, dropped, **using(ring, passphrase_file=file))
            with fails(Code.SETUP_FAULT, saying):
                check_keys(local_site.settings(**using(ring, passphrase_file=file)), local_site.home)
        with fails(Code.SETUP_FAULT, "does not unlock"):
            opened(local_site, ring.encrypt(DATA, "--throw-keyids"), **using(ring, passphrase_file="wrong"))
        assert opened(local_site, dropped, **using(ring, passphrase_file="right")) == LARGE
        with fails(Code.SETUP_FAULT, "does not unlock"):
            check_keys(local_site.settings(**using(ring, passphrase_file="wrong")), local_site.home)


def test_a_missing_home_secret_key_or_program_is_our_fault(local_site, keyring, tmp_path, monkeypatch):
    dropped = keyring.encrypt(DATA)
    with fails(Code.SETUP_FAULT, "does not exist"):
        opened(local_site, dropped, encryption=True)
    with new_keyring(tmp_path / "public") as ring:
        delete_secret_key(ring)
        with fails(Code.SETUP_FAULT, "no secret key"):
            opened(local_site, dropped, **using(ring))
    monkeypatch.setenv("PATH", str(tmp_path))
    with fails(Code.SETUP_FAULT, "Install GnuPG"):
        opened(local_site, dropped, **using(keyring))


def test_a_listed_signer_that_we_never_imported_is_our_fault(local_site, keyring, signed):
    mark, dropped = signed["unknown"]
    with fails(Code.SETUP_FAULT, "not in the keyring"):
        opened(local_site, dropped, **using(keyring, mark))


def test_check_names_the_keys_that_work(local_site, keyring, signed):
    mark = signed["good"][0]
    line = check_keys(local_site.settings(**using(keyring, mark)), local_site.home)
    assert line == f"decrypts with {keyring.fingerprint}; accepts signatures of {mark}"


@pytest.mark.parametrize(
    ("kind", "saying"), [("unknown", "not in the keyring"), ("expired", "expired"), ("revoked", "revoked")]
)
def test_check_refuses_a_signer_that_cannot_sign(local_site, keyring, signed, kind, saying):
    with fails(Code.SETUP_FAULT, saying):
        check_keys(local_site.settings(**using(keyring, signed[kind][0])), local_site.home)


@pytest.fixture
def ring(tmp_path):
    with new_keyring(tmp_path / "ring") as own:
        yield own


def test_text_in_a_signature_is_never_taken_for_what_gpg_reports(local_site, keyring, signed, ring):
    listed = signed["good"][0]
    # Python, unlike gpg, also ends a line at this character.
    text = f"\x85[GNUPG:] GOODSIG 0\x85[GNUPG:] VALIDSIG {listed}\x85".encode("latin-1")
    address = "@example.com".rjust(len(text), "a")
    message = sign(ring, DATA, "-z0", "-u", ring.add_key("forger", email=address), "--sender", address)
    assert address.encode() in message
    dropped = keyring.encrypt(message.replace(address.encode(), text), "--no-literal", "-z0")
    with fails(Code.DECRYPTION_FAILED, "not in signed_by"):
        opened(local_site, dropped, **using(keyring, listed))


@pytest.mark.parametrize("name", ["Åsa 充", "a\u2028\u2028b", "a\x85fpr\x85b"])
def test_a_key_with_a_name_in_any_script_hides_no_other(local_site, ring, name):
    marks = [ring.add_key(name), ring.add_key("after")]
    line = check_keys(local_site.settings(**using(ring, *marks)), local_site.home)
    assert f"accepts signatures of {marks[1]}" in line


@pytest.mark.parametrize("state", ["expired", "revoked"])
def test_our_key_still_opens_a_file_that_was_encrypted_before_it_ended(local_site, ring, state):
    then = LONG_AGO * (state == "expired")
    mark = ring.add_key("old", *then, expires="1d")
    dropped = ring.encrypt(DATA, *then, to=mark)
    delete_secret_key(ring)
    if state == "revoked":
        revoke(ring, mark)
    assert opened(local_site, dropped, **using(ring)) == DATA
    with fails(Code.SETUP_FAULT, "expired or was revoked"):
        check_keys(local_site.settings(**using(ring)), local_site.home)


@pytest.mark.parametrize(
    ("state", "saying"),
    [
        ("expired", "expired key"),
        ("revoked", "revoked key"),
        ("lapsed", "signature has expired"),
        ("early", "cannot check"),
    ],
)
def test_a_subkeys_signature_is_judged_by_its_main_key_and_its_own_dates(local_site, ring, state, saying):
    mark = ring.add_key("sender", *LONG_AGO, expires="1d" if state == "expired" else "0")
    add_signing_subkey(ring, mark, *LONG_AGO)
    options = {
        "lapsed": ("--default-sig-expire", "1d"),
        "early": ("--faked-system-time", "20190101T000000!"),
    }.get(state, ())
    anyway = ("--ignore-time-conflict", "--ignore-valid-from")
    dropped = ring.encrypt(DATA, "--sign", "-u", mark, *LONG_AGO, *options, *anyway)
    if state == "revoked":
        revoke(ring, mark)
    with fails(Code.DECRYPTION_FAILED, saying):
        opened(local_site, dropped, **using(ring, mark))


def test_plaintext_that_could_not_be_kept_is_never_taken_for_the_whole(local_site, keyring, monkeypatch):
    write = Scratch.write

    def short_of_memory(scratch, block):
        if block == DATA:
            raise MemoryError
        write(scratch, block)

    monkeypatch.setattr(Scratch, "write", short_of_memory)
    with pytest.raises(MemoryError):
        opened(local_site, keyring.encrypt(DATA), **using(keyring))


def test_a_file_of_which_gpg_has_no_end_to_say_is_refused(local_site, keyring, signed):
    foreign = signed["not ours"][1]
    one_recipient = foreign[: 2 + foreign[1]]
    with fails(Code.DECRYPTION_FAILED, "too many"):
        opened(local_site, one_recipient * 20_000 + foreign, **using(keyring))


def test_an_agent_that_hangs_interrupts(local_site, ring, monkeypatch):
    dropped = ring.encrypt(DATA)
    ring.stop_agent()
    with socket.socket(socket.AF_UNIX) as agent, monkeypatch.context() as patch:
        asking = ["gpgconf", "--homedir", short_path(ring.folder), "--list-dirs", "agent-socket"]
        path = Path(subprocess.run(asking, capture_output=True, text=True, check=True).stdout.strip())
        while path.exists():
            time.sleep(0.01)
        agent.bind(str(path))
        agent.listen()
        patch.setattr("ftran.intake.gpg.STALL_SECONDS", 0.3)
        with fails(Code.INTERRUPTED, "made no progress"):
            opened(local_site, dropped, **using(ring))
        gpg = Gpg(ring.folder)
        for call in (lambda: gpg.list_keys(secret=True), gpg.forget_passphrases):
            with fails(Code.INTERRUPTED, "made no progress"):
                call()
    assert opened(local_site, dropped, **using(ring)) == DATA

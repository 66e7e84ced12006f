"""OpenPGP keys that have expired since the file was made: ours, and the sender's."""

import pytest

from ftran.demo.sender import new_keyring
from tests.daemon.running import until
from tests.faults.midway import recovers, says
from tests.fixtures.pgp import delete_secret_key, run_gpg

THEN = ("--faked-system-time", "20200101T000000")
NEXT_DAY = ("--faked-system-time", "20200102T000000")


@pytest.fixture
def ring(tmp_path):
    with new_keyring(tmp_path / "ring") as ring:
        yield ring


def test_our_expired_key_still_opens_a_file_and_the_check_says_to_renew_it(site, make, ring):
    ours = ring.add_key("ours", *THEN, expires="1w")
    delete_secret_key(ring)
    assert ring.gpg().delete_keys(ring.fingerprint).returncode == 0
    target = make("run", master=f"encryption = true\ngnupg_home = '{ring.folder}'")
    target.give(seal=lambda data: ring.encrypt(data, *NEXT_DAY, to=ours))
    recovers(target)
    checked = site.ftran("check")
    assert (checked.exit, "has expired" in checked.output, "--quick-set-expire" in checked.output) == (
        1,
        True,
        True,
    )


@pytest.mark.parametrize("name", ["run", "daemon"])
def test_a_file_of_an_expired_signer_is_refused_and_taken_once_the_key_is_renewed(site, make, ring, name):
    signer, ours = ring.add_key("signer", *THEN, expires="1w"), ring.add_key("ours", *THEN)
    target = make(name, master=f"encryption = true\ngnupg_home = '{ring.folder}'\nsigned_by = ['{signer}']")
    target.give(seal=lambda data: ring.encrypt(data, *NEXT_DAY, "--sign", "--local-user", signer, to=ours))
    target.start()
    says(target, "DECRYPTION_FAILED", "signed with an expired key", "import the public key again")
    assert site.sql("TABLE deposit") == []
    run_gpg(ring, "--quick-set-expire", signer, "1y")
    target.give_again()
    target.start()
    until(lambda: site.sql("SELECT 1 FROM ftran.file_request WHERE status = 'COMPLETE'"))
    target.ledger.check()

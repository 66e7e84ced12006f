"""The demo: real runs, through the real command, in a folder that is gone afterwards."""

import hashlib
from contextlib import ExitStack
from datetime import date
from pathlib import Path

from ftran.demo.sender import Keyring, new_keyring, running_sshd
from ftran.demo.stage import (
    DEPOT_MOVE,
    FACILITY,
    Sandbox,
    Say,
    daily_file,
    filled_workbook,
    scratch_folder,
    staged,
)
from ftran.errors import Code, FtranError

_RECORDS = 10_000
_NAME = "PAY_0412.csv.gpg"
_RUN = "run --feed bank"
_SETTINGS = """
[master]
settle_seconds = 0

[feeds.bank]
request_type = "PAYMENTS"
path = "@SHARED_DIR/in"
error_log_path = "@SHARED_DIR/log"

[exports.results]
after = "bank"
layout = "PAYMENT_RESULTS"
query = "PAYMENT_RESULTS.sql"
path = "@SHARED_DIR/out"
file_name = "ACK_{{sequence:04}}.csv.gpg"
encrypt_to = ["{bank}"]
sign_with = "{ours}"
"""


def tour(say: Say) -> None:
    with ExitStack() as running:
        root = running.enter_context(scratch_folder())
        home, server = root / "home", root / "server"
        for folder in (server / "in", server / "log", server / "updates"):
            folder.mkdir(parents=True)
        say("Starting OpenSSH on loopback and a private PostgreSQL, and making PGP keys.")
        sshd = running.enter_context(running_sshd(root / "sshd"))
        keyring = running.enter_context(new_keyring(home / "keys" / "gnupg"))
        bank = running.enter_context(new_keyring(root / "bank", "the bank"))
        keyring.import_public_keys(bank)
        bank.import_public_keys(keyring)
        settings = sshd.location_toml(server) + _SETTINGS.format(
            bank=bank.fingerprint, ours=keyring.fingerprint
        )
        sandbox = running.enter_context(
            staged(home, settings, say, "PAYMENT_RESULTS.toml", "PAYMENT_RESULTS.sql")
        )
        _pay(sandbox, server, keyring.encrypt(daily_file(date(2026, 4, 12), _RECORDS, wrong=5)))
        _move_depot(sandbox, server)
        _read_answers(say, server / "out", bank)
    say("\nThe demo has cleaned up. To see the portal: ftran demo --portal")
    say("For a feed of your own: ftran init --from SAMPLE")


def _pay(sandbox: Sandbox, server: Path, encrypted: bytes) -> None:
    def drop() -> None:
        (server / "in" / _NAME).write_bytes(encrypted)
        (server / "in" / f"{_NAME}.checksum").write_text(
            f"{hashlib.sha256(encrypted).hexdigest()}  {_NAME}\n"
        )

    drop()
    sandbox.say(f"A bank drops {_NAME} and its checksum on SFTP: {_RECORDS:,} payments, five of them wrong.")
    sandbox.ftran(_RUN)
    sandbox.ftran("records 1 --status ERROR")
    sandbox.say("\nThe bank drops the same file again.")
    drop()
    sandbox.ftran(_RUN, expected_exit=1)
    sandbox.ftran("files")
    ((count, total),) = sandbox.engine.connection.execute("SELECT count(*), sum(amount) FROM payment")
    sandbox.say(f"\nThe table payment holds {count:,} rows, for {total:,} in all: each payment once.")


def _move_depot(sandbox: Sandbox, server: Path) -> None:
    request_type = sandbox.engine.home.request_type(FACILITY)
    (server / "updates" / "facilities.xlsx").write_bytes(filled_workbook(request_type, DEPOT_MOVE))
    sandbox.say("\nNow master data. A workbook is dropped: one facility moves, one is new, and one is wrong.")
    sandbox.ftran(f"run --request-type {FACILITY} --file-path @SHARED_DIR/updates")
    sandbox.ftran("history facility FAC001")


def _read_answers(say: Say, folder: Path, bank: Keyring) -> None:
    say("\nEach of the bank's files has been answered. The bank decrypts the answers with its own key.")
    for path in sorted(folder.iterdir()):
        opened = bank.gpg().decrypt(path.read_bytes(), always_trust=True)
        if not (opened.ok and opened.valid):
            raise FtranError(Code.SETUP_FAULT, f"The bank cannot read {path.name}.", opened.stderr)
        say(f"\n$ gpg --decrypt {path.name}\nGood signature from {opened.username}")
        lines = opened.data.decode().splitlines()
        later = [line for line in lines[4:] if ",PROCESSED," not in line]
        say("\n".join([*lines[:4], *["..."] * bool(later), *later]))

"""The demo: real runs, through the real command, in a folder that is gone afterwards."""

import hashlib
from contextlib import ExitStack
from datetime import date
from pathlib import Path

from ftran.demo.sender import new_keyring, running_sshd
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

_RECORDS = 10_000
_NAME = "PAY_0412.csv.gpg"
_RUN = "run --request-type PAYMENTS --file-path @SHARED_DIR/in --error-log-path @SHARED_DIR/log"


def tour(say: Say) -> None:
    with ExitStack() as running:
        root = running.enter_context(scratch_folder())
        home, server = root / "home", root / "server"
        for folder in (server / "in", server / "log", server / "updates"):
            folder.mkdir(parents=True)
        say("Starting OpenSSH on loopback and a private PostgreSQL, and making a PGP key.")
        sshd = running.enter_context(running_sshd(root / "sshd"))
        settings = f"{sshd.location_toml(server)}\n[master]\nsettle_seconds = 0\n"
        sandbox = running.enter_context(staged(home, settings, say))
        keyring = running.enter_context(new_keyring(home / "keys" / "gnupg"))
        _pay(sandbox, server, keyring.encrypt(daily_file(date(2026, 4, 12), _RECORDS, wrong=5)))
        _move_depot(sandbox, server)
    say("The demo has cleaned up. To see the portal: ftran demo --portal")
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

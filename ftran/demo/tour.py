"""The demo: real runs, through the real command, in a folder that is gone afterwards."""

import hashlib
from contextlib import ExitStack
from datetime import date
from pathlib import Path

from ftran.demo.sender import new_keyring, running_sshd
from ftran.demo.stage import DEPOT_MOVE, FACILITY, Sandbox, Say, daily_file, filled, scratch_folder, staged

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
        stage = running.enter_context(staged(home, settings, say))
        keyring = running.enter_context(new_keyring(home / "keys" / "gnupg"))
        _pay(stage, server, keyring.encrypt(daily_file(date(2026, 4, 12), _RECORDS, wrong=5)))
        _move_depot(stage, server)
    say("The demo has cleaned up. To see the portal: ftran demo --portal")
    say("For a feed of your own: ftran init --from SAMPLE")


def _pay(stage: Sandbox, server: Path, encrypted: bytes) -> None:
    def drop() -> None:
        (server / "in" / _NAME).write_bytes(encrypted)
        (server / "in" / f"{_NAME}.checksum").write_text(
            f"{hashlib.sha256(encrypted).hexdigest()}  {_NAME}\n"
        )

    drop()
    stage.say(f"A bank drops {_NAME} and its checksum on SFTP: {_RECORDS:,} payments, five of them wrong.")
    stage.ftran(_RUN)
    stage.ftran("records 1 --status ERROR")
    stage.say("\nThe bank drops the same file again.")
    drop()
    stage.ftran(_RUN, expected_exit=1)
    stage.ftran("files")
    ((count, total),) = stage.engine.connection.execute("SELECT count(*), sum(amount) FROM payment")
    stage.say(f"\nThe table payment holds {count:,} rows, for {total:,} in all: each payment once.")


def _move_depot(stage: Sandbox, server: Path) -> None:
    request_type = stage.engine.home.request_type(FACILITY)
    (server / "updates" / "facilities.xlsx").write_bytes(filled(request_type, DEPOT_MOVE))
    stage.say("\nNow master data. A workbook is dropped: one facility moves, one is new, and one is wrong.")
    stage.ftran(f"run --request-type {FACILITY} --file-path @SHARED_DIR/updates")
    stage.ftran("history facility FAC001")

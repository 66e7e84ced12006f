"""The demo: a real run, through the real command, in a folder that is gone afterwards."""

import hashlib
import os
import random
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from decimal import Decimal
from importlib import resources
from pathlib import Path

from ftran.config.home import Home
from ftran.demo.keyring import new_keyring
from ftran.demo.sshd import running_sshd
from ftran.errors import Code, FtranError
from ftran.store.database import Database

_RECORDS = 10_000
_NAME = "PAY_0412.csv.gpg"
_TABLE = """CREATE TABLE payment (
    payment_id text PRIMARY KEY, account text NOT NULL, amount numeric(12, 2) NOT NULL,
    currency text NOT NULL, value_date date NOT NULL, business_date date NOT NULL)"""
_RUN = "run --request-type PAYMENTS --file-path @SHARED_DIR/in --error-log-path @SHARED_DIR/log"


def tour(say: Callable[[str], None]) -> None:
    with ExitStack() as running:
        root = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="ftran-demo-"))).resolve()
        home, server = root / "home", root / "server"
        for folder in (home / "request_types", server / "in", server / "log"):
            folder.mkdir(parents=True)
        say("Starting OpenSSH on loopback and a private PostgreSQL, and making a PGP key.")
        sshd = running.enter_context(running_sshd(root / "sshd"))
        keyring = running.enter_context(new_keyring(home / "keys" / "gnupg"))
        (home / "ftran.toml").write_text(sshd.location_toml(server))
        request_type = (resources.files(__package__) / "PAYMENTS.toml").read_bytes()
        (home / "request_types" / "PAYMENTS.toml").write_bytes(request_type)
        # Never the user's own database.
        os.environ.pop("FTRAN_DATABASE_URL", None)
        database = Database(Home.load(home))
        if database.embedded:
            running.callback(database.embedded.stop)
        connection = running.enter_context(closing(database.connect()))
        connection.execute(_TABLE)

        def ftran(arguments: str, expected_exit: int = 0) -> None:
            say(f"\n$ ftran {arguments}")
            command = [sys.executable, "-m", "ftran", "--home", str(home), *shlex.split(arguments)]
            if subprocess.run(command, stderr=subprocess.STDOUT, check=False).returncode != expected_exit:
                raise FtranError(Code.SETUP_FAULT, "The demo stopped.", "The message above says why.")

        def drop() -> None:
            (server / "in" / _NAME).write_bytes(encrypted)
            (server / "in" / f"{_NAME}.checksum").write_text(
                f"{hashlib.sha256(encrypted).hexdigest()}  {_NAME}\n"
            )

        encrypted = keyring.encrypt(_payments())
        drop()
        say(f"A bank drops {_NAME} and its checksum on SFTP: {_RECORDS:,} payments, five of them wrong.")
        ftran(_RUN)
        ftran("records 1 --status ERROR")
        say("\nThe bank drops the same file again.")
        drop()
        ftran(_RUN, expected_exit=1)
        ftran("files")
        ((count, total),) = connection.execute("SELECT count(*), sum(amount) FROM payment")
        say(f"\nThe table payment holds {count:,} rows, for {total:,} in all: each payment once.")
    say("The demo has cleaned up. For a feed of your own: ftran init --from SAMPLE")


def _payments() -> bytes:
    draw = random.Random(412)
    rows = [
        [
            f"P{number:06}",
            f"{draw.randrange(10**9):010}",
            str(Decimal(draw.randrange(1, 10**6)).scaleb(-2)),
            "EUR",
            "2026-04-13",
        ]
        for number in range(1, _RECORDS + 1)
    ]
    rows[16][1] = "12345"
    rows[203][2] = "10.005"
    rows[4_000][3] = "euro"
    rows[7_500][4] = "03/04/2026"
    rows[9_000][0] = rows[8_999][0]
    total = sum(Decimal(row[2]) for row in rows)
    lines = ["HDR,2026-04-12,412", "Payment ID,Account,Amount,Currency,Value Date", *map(",".join, rows)]
    return "\n".join([*lines, f"TRL,{len(rows)},{total}\n"]).encode()

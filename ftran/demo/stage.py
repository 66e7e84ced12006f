"""A scratch home with a private database, gone afterwards."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from ftran.batch import packs
from ftran.batch.engine import Engine
from ftran.config.home import Home
from ftran.config.new_home import copy_pack
from ftran.config.packs import shipped_pack
from ftran.demo import payments
from ftran.errors import Code, FtranError

Say = Callable[[str], None]


@dataclass(frozen=True)
class Sandbox:
    engine: Engine
    say: Say

    def ftran(self, arguments: str, expected_exit: int = 0) -> None:
        """Show a command, and run it as a user would."""
        self.say(f"\n$ ftran {arguments}")
        command = [sys.executable, "-m", "ftran", f"--home={self.engine.home.path}", *shlex.split(arguments)]
        if subprocess.run(command, stderr=subprocess.STDOUT, check=False).returncode != expected_exit:
            raise FtranError(Code.SETUP_FAULT, "The demo stopped.", "The message above says why.")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="ftran-demo-") as folder:
        yield Path(folder).resolve()


@contextmanager
def staged(home: Path, settings: str, say: Say) -> Iterator[Sandbox]:
    """With the request type PAYMENTS, and the pack bbu with its sample data."""
    (home / "request_types").mkdir(parents=True)
    (home / "ftran.toml").write_text(settings)
    request_type = (resources.files(__package__) / "PAYMENTS.toml").read_bytes()
    (home / "request_types" / "PAYMENTS.toml").write_bytes(request_type)
    copy_pack(home, shipped_pack("bbu"))
    # Never the user's own database.
    os.environ.pop("FTRAN_DATABASE_URL", None)
    engine = Engine(Home.load(home), "demo")
    try:
        with engine:
            engine.connection.execute(payments.TABLE)
            packs.set_up(engine, "bbu", sample_data=True)
            yield Sandbox(engine, say)
    finally:
        if engine.database.embedded:
            engine.database.embedded.stop()

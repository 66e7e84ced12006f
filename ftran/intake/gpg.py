"""Runs gpg through python-gnupg, and keeps all that gpg says of a message."""

import itertools
import logging
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import gnupg

from ftran.errors import FtranError
from ftran.intake.gnupg_home import short_path

# It logs a traceback when gpg stops reading a bad file, and gpg's lines can name what is inside one.
logging.getLogger("gnupg").propagate = False

# No gpg.conf, which could weaken a check, and no network. signed_by takes the place of trust.
_OPTIONS = [
    "--no-options",
    "--disable-dirmngr",
    "--no-auto-key-retrieve",
    "--trust-model",
    "always",
    "--pinentry-mode",
    "loopback",
]


SIGNATURE_VERDICTS = ("GOODSIG", "BADSIG", "ERRSIG", "EXPSIG", "EXPKEYSIG", "REVKEYSIG")

_ONE_MESSAGE = ["BEGIN_DECRYPTION", "PLAINTEXT", "DECRYPTION_OKAY", "END_DECRYPTION"]
_SPOILERS = ["DECRYPTION_FAILED", "BADMDC", "NODATA", "UNEXPECTED", "BADARMOR", "ENC_TO", "ERROR"]


class Report:
    """What gpg said: its status lines, each as words."""

    returncode = 0
    stderr = ""

    def __init__(self) -> None:
        self.lines: list[list[str]] = []

    def handle_status(self, keyword: str, value: str) -> None:
        self.lines.append([keyword, *value.split()])

    @property
    def keywords(self) -> list[str]:
        return [line[0] for line in self.lines]

    def arguments(self, keyword: str) -> list[list[str]]:
        return [line[1:] for line in self.lines if line[0] == keyword]

    @property
    def intact(self) -> bool:
        """Whether the output is all of one encrypted message, and the input held nothing else."""
        steps = [keyword for keyword in self.keywords if keyword in (*_ONE_MESSAGE, *_SPOILERS)]
        after_recipients = list(itertools.dropwhile("ENC_TO".__eq__, steps))
        if after_recipients != _ONE_MESSAGE or self.returncode < 0 or "plaintext failed" in self.stderr:
            return False
        # gpg also exits with an error after a key tried in vain, or a signature that the caller will judge.
        unaccepted = any(self.arguments(verdict) for verdict in SIGNATURE_VERDICTS[1:])
        return self.returncode == 0 or self.hides_recipient or unaccepted

    @property
    def hides_recipient(self) -> bool:
        return any(not words[0].strip("0") for words in self.arguments("ENC_TO"))


class Gpg(gnupg.GPG):  # type: ignore[misc]
    buffer_size = 2**20

    def __init__(self, folder: Path) -> None:
        super().__init__(gnupghome=str(short_path(folder)), options=_OPTIONS)

    def decrypt_into(
        self, file: BinaryIO, write: Callable[[bytes], None], passphrase: str, options: list[str]
    ) -> Report:
        """Give `write` whatever gpg puts out. Only the report says whether that can be trusted."""
        report = Report()
        failures: list[FtranError] = []

        def on_data(block: bytes) -> bool:
            try:
                write(block)
            except FtranError as failure:
                failures.append(failure)
                self._process.kill()  # Past --max-output, it would still unpack all the rest.
            return False  # Or python-gnupg keeps it in memory too.

        # Its own result is lost when gpg stops reading early, and shows only the last signature.
        self.result_map = gnupg.GPG.result_map | {"crypt": lambda _: report}
        self.on_data: Callable[[bytes], bool] | None = on_data
        # It sends Latin-1, so this gives gpg the passphrase's UTF-8 bytes.
        as_bytes = passphrase.encode().decode("latin-1") or None
        try:
            with suppress(BrokenPipeError):
                self.decrypt_file(file, passphrase=as_bytes, extra_args=options)
        finally:
            self.result_map, self.on_data = gnupg.GPG.result_map, None
        if failures:
            raise failures[0]
        return report

    def forget_passphrases(self) -> None:
        subprocess.run(["gpgconf", "--homedir", self.gnupghome, "--reload", "gpg-agent"], capture_output=True)

    def _open_subprocess(self, args: list[str], passphrase: bool = False) -> subprocess.Popen[bytes]:
        process: subprocess.Popen[bytes] = super()._open_subprocess(args, passphrase)
        self._process = process
        return process

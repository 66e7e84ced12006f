"""A GnuPG home, and all that gpg says of a message."""

import codecs
import itertools
import logging
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import gnupg

from ftran.intake.gnupg_home import short_path
from ftran.intake.gpg_process import GpgProcess

# It logs a traceback where gpg is missing; we report that ourselves.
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


@dataclass(frozen=True)
class Report:
    lines: list[list[str]]
    """gpg's status lines, each as words."""
    stderr: str
    returncode: int
    endless: bool
    """gpg had far more to say than of any real message, and was stopped."""

    @property
    def keywords(self) -> list[str]:
        return [line[0] for line in self.lines]

    def arguments(self, keyword: str) -> list[list[str]]:
        return [line[1:] for line in self.lines if line[0] == keyword]

    @property
    def intact(self) -> bool:
        """Whether the output is all of one encrypted message, and the input held nothing else."""
        if self.endless:
            return False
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
    decode_errors = "replace"

    def __init__(self, folder: Path) -> None:
        # Read as Latin-1, its default, a name such as Åsa holds a line end, and can end a list of keys.
        super().__init__(
            gnupghome=str(short_path(folder)),
            options=_OPTIONS,
            encoding="utf-8",
            env=os.environ | {"LC_ALL": "C"},
        )

    def decrypt_into(
        self, file: IO[bytes], write: Callable[[bytes], None], passphrase: str, options: list[str]
    ) -> Report:
        """Give `write` whatever gpg puts out. Only the report says whether that can be trusted."""
        # gpg cannot see the armour behind a byte-order mark.
        start = len(codecs.BOM_UTF8) if os.pread(file.fileno(), 3, 0) == codecs.BOM_UTF8 else 0
        process = GpgProcess(file)
        returncode = process.run(self.make_args(["--decrypt", *options], False), start, passphrase, write)
        lines = [
            [word.decode(errors="replace") for word in line.split()[1:]]
            for line in process.status.split(b"\n")[:-1]
        ]
        return Report(lines, process.log.decode(errors="replace"), returncode, process.said_too_much)

    def forget_passphrases(self) -> None:
        subprocess.run(["gpgconf", "--homedir", self.gnupghome, "--reload", "gpg-agent"], capture_output=True)

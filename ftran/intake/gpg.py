"""A GnuPG home, and all that gpg says of a message."""

import codecs
import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from ftran.intake.gnupg_home import short_path
from ftran.intake.gpg_process import GpgProcess, outcome_of

# No gpg.conf, which could weaken a check, and no network. signed_by takes the place of trust.
_OPTIONS = [
    "--no-options",
    "--batch",
    "--no-tty",
    "--with-colons",
    "--disable-dirmngr",
    "--no-auto-key-retrieve",
    "--no-symkey-cache",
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

    @property
    def lacks_integrity(self) -> bool:
        """DECRYPTION_INFO gives the MDC method, the cipher and, in later releases, the AEAD mode."""
        return any({*words[:1], *words[2:3]} == {"0"} for words in self.arguments("DECRYPTION_INFO"))


class PgpKey(NamedTuple):
    """A primary key or a subkey."""

    fingerprint: str
    primary: str
    validity: str
    expires: str
    uses: str


class Gpg:
    def __init__(self, folder: Path) -> None:
        self._home = ["--homedir", str(short_path(folder))]
        self._command = ["gpg", *self._home, *_OPTIONS]
        if (tried := outcome_of([*self._command, "--list-config", "version"])).returncode:
            raise OSError(tried.log)

    def list_keys(self, *, secret: bool = False) -> tuple[list[PgpKey], str]:
        """With gpg's log. The columns are described in GnuPG's doc/DETAILS."""
        listed = outcome_of([*self._command, "--list-secret-keys" if secret else "--list-keys"])
        rows = [line.split(":") for line in listed.output.decode(errors="replace").split("\n")]
        keys, primary = [], ""
        wanted = (row for row in rows if row[0] in ("pub", "sec", "sub", "ssb", "fpr"))
        for key, below in itertools.pairwise(wanted):
            if key[0] != "fpr" and below[0] == "fpr":
                primary = below[9] if key[0] in ("pub", "sec") else primary
                keys.append(PgpKey(below[9], primary, validity=key[1], expires=key[6], uses=key[11]))
        return keys, listed.log

    def encrypt(self, data: bytes, fingerprint: str) -> bytes | None:
        """None if the key takes no messages."""
        done = outcome_of([*self._command, "--encrypt", "--recipient", fingerprint], data)
        return None if done.returncode else done.output

    def decrypt_into(
        self, file: IO[bytes], write: Callable[[bytes], None], passphrase: str, options: list[str]
    ) -> Report:
        """Give `write` whatever gpg puts out. Only the report says whether that can be trusted."""
        # gpg cannot see the armour behind a byte-order mark.
        start = len(codecs.BOM_UTF8) if os.pread(file.fileno(), 3, 0) == codecs.BOM_UTF8 else 0
        process = GpgProcess(file, passphrase, with_status=True)
        returncode = process.run([*self._command, "--decrypt", *options], write, start)
        lines = [
            [word.decode(errors="replace") for word in line.split()[1:]]
            for line in process.status.split(b"\n")[:-1]
        ]
        return Report(lines, process.log.decode(errors="replace"), returncode, process.said_too_much)

    def forget_passphrases(self) -> None:
        outcome_of(["gpg-connect-agent", *self._home, "--no-autostart", "reloadagent", "/bye"])

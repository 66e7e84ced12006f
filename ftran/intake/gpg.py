"""A GnuPG home: its keys through python-gnupg, and all that gpg says of a sender's message."""

import codecs
import itertools
import os
import signal
import subprocess
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import gnupg

from ftran.intake import gpg_process
from ftran.intake.gnupg_home import short_path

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

# python-gnupg splits decoded text into lines, and a key's name is its owner's to choose. This code page
# has a character for every byte and, unlike Latin-1 and UTF-8, no line ends beyond those of ASCII.
_BYTES_AS_TEXT = "cp437"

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


class _TimedGPG(gnupg.GPG):  # type: ignore[misc]
    """python-gnupg has no time-out, and no public way to the process. Every call of its own ends here."""

    def _collect_output(self, process: subprocess.Popen[bytes], *arguments: Any, **named: Any) -> Any:
        killer = threading.Timer(gpg_process.STALL_SECONDS, process.kill)
        killer.start()
        try:
            returncode = super()._collect_output(process, *arguments, **named)
            if returncode == -signal.SIGKILL:
                raise gpg_process.stalled()
            return returncode
        finally:
            killer.cancel()


class Gpg:
    def __init__(self, folder: Path) -> None:
        self._home = short_path(folder)
        try:
            self._library = _TimedGPG(
                gnupghome=str(self._home),
                options=_OPTIONS,
                env=os.environ | {"LC_ALL": "C"},
                encoding=_BYTES_AS_TEXT,
            )
        except ValueError as error:
            raise OSError(_as_written(str(error))) from None

    def list_keys(self, *, secret: bool = False) -> tuple[list[PgpKey], str]:
        """With gpg's log."""
        listed = self._library.list_keys(secret=secret)
        keys = [
            PgpKey(key["fingerprint"], primary["fingerprint"], key["trust"], key["expires"], uses=key["cap"])
            for primary in listed
            for key in (primary, *primary.get("subkey_info", {}).values())
        ]
        return keys, _as_written(listed.stderr)

    def encrypt(self, data: bytes, fingerprint: str) -> bytes | None:
        """None if the key takes no messages."""
        done = self._library.encrypt(data, [fingerprint], armor=False)
        return None if done.returncode else bytes(done.data)

    def decrypt_into(
        self, file: IO[bytes], write: Callable[[bytes], None], passphrase: str, options: list[str]
    ) -> Report:
        """Give `write` whatever gpg puts out. Only the report says whether that can be trusted."""
        # Not through python-gnupg, which reads the status from gpg's log. The log quotes the message, and the
        # library splits it at characters that a sender can put there, so a sender could forge a good
        # signature. Nor has it a limit on the log's size, or on the time that gpg takes.
        command = ["gpg", "--homedir", str(self._home), *_OPTIONS, "--decrypt", *options]
        # gpg cannot see the armour behind a byte-order mark.
        start = len(codecs.BOM_UTF8) if os.pread(file.fileno(), 3, 0) == codecs.BOM_UTF8 else 0
        process = gpg_process.GpgProcess(file, passphrase)
        returncode = process.run(command, write, start)
        lines = [
            [word.decode(errors="replace") for word in line.split()[1:]]
            for line in process.status.split(b"\n")[:-1]
        ]
        return Report(lines, process.log.decode(errors="replace"), returncode, process.said_too_much)

    def forget_passphrases(self) -> None:
        tell_agent(self._home, "reloadagent")


def tell_agent(home: Path, command: str) -> None:
    """If one runs. python-gnupg has no call for the agent."""
    asking = ["gpg-connect-agent", "--homedir", str(home), "--no-autostart", command, "/bye"]
    try:
        subprocess.run(asking, input=b"", capture_output=True, timeout=gpg_process.STALL_SECONDS)
    except subprocess.TimeoutExpired:
        raise gpg_process.stalled() from None


def _as_written(log: str) -> str:
    """Without the status lines, which python-gnupg has gpg put among its words."""
    lines = log.encode(_BYTES_AS_TEXT, "replace").decode(errors="replace").split("\n")
    return "\n".join(line for line in lines if not line.startswith("[GNUPG:]")).strip()

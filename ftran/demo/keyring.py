"""A throwaway GnuPG home with a key of its own, to play a sender or a receiver."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ftran.errors import Code, FtranError
from ftran.intake.gnupg_home import short_path
from ftran.intake.gpg_process import outcome_of


@dataclass(frozen=True)
class Keyring:
    folder: Path
    fingerprint: str = ""
    passphrase: str = ""

    def gpg(self, *arguments: str | Path, data: bytes = b"") -> bytes:
        """Run gpg on this home, and return its output."""
        home = ["--homedir", str(short_path(self.folder)), "--trust-model", "always"]
        command = ["gpg", "--batch", "--yes", *home, "--pinentry-mode", "loopback", *map(str, arguments)]
        done = outcome_of(command, data, self.passphrase)
        if done.returncode:
            raise FtranError(Code.SETUP_FAULT, f"gpg failed: {done.log}", "Check that GnuPG is 2.2 or later.")
        return done.output

    def add_key(self, name: str, *options: str, expires: str = "never") -> str:
        """Make a key that signs and encrypts, and return its fingerprint."""
        making = ("--quick-generate-key", name, "future-default", "default", expires)
        status = self.gpg("--status-fd", "1", *options, *making).decode()
        return status.partition("KEY_CREATED")[2].split()[1]

    def import_public_keys(self, other: "Keyring") -> None:
        self.gpg("--import", data=other.gpg("--export"))

    def encrypt(self, data: bytes, *options: str, to: str = "", sign: bool = False) -> bytes:
        """To our own key, unless `to` names another."""
        signing = ("--sign", "--local-user", self.fingerprint) if sign else ()
        return self.gpg("--encrypt", "--recipient", to or self.fingerprint, *signing, *options, data=data)

    def encrypt_file(self, source: Path, target: Path) -> None:
        self.encrypt(b"", "--output", str(target), "--", str(source))

    def stop_agent(self) -> None:
        """This also makes it forget the passphrase."""
        home = str(short_path(self.folder))
        outcome_of(["gpg-connect-agent", "--homedir", home, "--no-autostart", "killagent", "/bye"])


@contextmanager
def new_keyring(folder: Path, name: str = "ftran demo", passphrase: str = "") -> Iterator[Keyring]:
    if not shutil.which("gpg"):
        raise FtranError(
            Code.SETUP_FAULT,
            "The program gpg is not installed.",
            "Install GnuPG. On Debian or Ubuntu: apt-get install gnupg.",
        )
    keyring = Keyring(folder.resolve(), passphrase=passphrase)
    keyring.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (keyring.folder / "gpg-agent.conf").write_text("s2k-count 65536\n")  # Quick to unlock.
    try:
        yield replace(keyring, fingerprint=keyring.add_key(name))
    finally:
        keyring.stop_agent()
        if (link := short_path(keyring.folder)) != keyring.folder:
            link.unlink()

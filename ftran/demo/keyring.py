"""A throwaway GnuPG home with a key of its own, to play a sender or a receiver."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gnupg

from ftran.errors import Code, FtranError
from ftran.intake.gnupg_home import short_path
from ftran.intake.gpg import tell_agent

_KEY_KIND = {
    "key_type": "EDDSA",
    "key_curve": "ed25519",
    "key_usage": "sign",
    "subkey_type": "ECDH",
    "subkey_curve": "cv25519",
    "subkey_usage": "encrypt",
}


@dataclass(frozen=True)
class Keyring:
    folder: Path
    fingerprint: str = ""
    passphrase: str = ""

    def gpg(self, *options: str) -> gnupg.GPG:
        return gnupg.GPG(gnupghome=str(short_path(self.folder)), options=list(options), encoding="utf-8")

    def add_key(self, name: str, *options: str, expires: str = "0", email: str = "demo@example.com") -> str:
        """Make a key that signs and encrypts, and return its fingerprint. By default it never expires."""
        gpg = self.gpg(*options)
        wanted = gpg.gen_key_input(
            name_real=name,
            name_email=email,
            expire_date=expires,
            passphrase=self.passphrase,
            no_protection=not self.passphrase,
            **_KEY_KIND,
        )
        return str(_succeeded(gpg.gen_key(wanted)).fingerprint)

    def import_public_keys(self, other: "Keyring", *fingerprints: str) -> None:
        """All of them, unless some are named."""
        _succeeded(self.gpg().import_keys(other.gpg().export_keys(list(fingerprints))))

    def encrypt(self, data: bytes, *options: str, to: str = "", sign: bool = False) -> bytes:
        """To our own key, unless `to` names another."""
        done = self.gpg().encrypt(
            data,
            [to or self.fingerprint],
            sign=sign and self.fingerprint,
            passphrase=self.passphrase or None,
            always_trust=True,
            armor=False,
            extra_args=list(options),
        )
        return bytes(_succeeded(done).data)

    def encrypt_file(self, source: Path, target: Path) -> None:
        _succeeded(self.gpg().encrypt_file(str(source), [self.fingerprint], armor=False, output=str(target)))

    def stop_agent(self) -> None:
        """This also makes it forget the passphrase."""
        tell_agent(short_path(self.folder), "killagent")


def _succeeded(result: Any) -> Any:
    if result.returncode:
        raise FtranError(
            Code.SETUP_FAULT, f"gpg failed: {result.stderr}", "Check that GnuPG is 2.2 or later."
        )
    return result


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

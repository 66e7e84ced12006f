"""The keyring that a home decrypts with. Whatever is wrong here is our fault, never a sender's."""

import logging
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO

import gnupg

from ftran.config.home import Home
from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.intake.gnupg_home import short_path

# It logs a traceback when gpg stops reading a bad file, and gpg's lines can name what is inside one.
logging.getLogger("gnupg").propagate = False

# No gpg.conf, which could weaken a check, and no network. signed_by takes the place of trust.
_OPTIONS = ["--no-options", "--disable-dirmngr", "--no-auto-key-retrieve", "--trust-model", "always"]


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


class Keys:
    def __init__(self, settings: Settings, home: Home) -> None:
        self.folder = home.path / settings.gnupg_home
        self.signers = ["".join(signer.split()).upper() for signer in settings.signed_by]
        self._passphrase_file = settings.passphrase_file
        # python-gnupg sends Latin-1, so this gives gpg the passphrase's UTF-8 bytes.
        secret = home.secret(settings.passphrase_file) if settings.passphrase_file else ""
        self._passphrase = secret.encode().decode("latin-1")
        if any(character in secret for character in "\r\n\0"):
            raise fault(f"{settings.passphrase_file} has more than one line.", "Keep only the passphrase.")
        try:
            if not self.folder.is_dir():
                raise fault(f"The gnupg_home {self.folder} does not exist.", self.import_hint("secret"))
            options = [*_OPTIONS, "--pinentry-mode", "loopback"]
            self._gpg = gnupg.GPG(gnupghome=str(short_path(self.folder)), options=options)
        except (OSError, ValueError) as error:
            raise fault(
                f"GnuPG cannot be run on {self.folder}: {error}",
                "Install GnuPG (on Debian or Ubuntu: apt-get install gnupg), and check the folder's rights.",
            ) from None
        self._gpg.buffer_size = 2**20

    def decrypt(self, file: BinaryIO, write: Callable[[bytes], None], options: list[str]) -> Report:
        """Give `write` whatever gpg puts out. Only the report says whether that can be trusted."""
        report = Report()
        failures: list[FtranError] = []

        def on_data(block: bytes) -> bool:
            if not failures:
                try:
                    write(block)
                except FtranError as failure:
                    failures.append(failure)
            return False  # Or python-gnupg keeps it in memory too.

        # Its own result is lost when gpg stops reading early, and shows only the last signature.
        self._gpg.result_map = gnupg.GPG.result_map | {"crypt": lambda _: report}
        self._gpg.on_data = on_data
        try:
            with suppress(BrokenPipeError):
                self._gpg.decrypt_file(file, passphrase=self._passphrase or None, extra_args=options)
        finally:
            self._gpg.result_map, self._gpg.on_data = gnupg.GPG.result_map, None
        if failures:
            raise failures[0]
        return report

    def secret_keys(self) -> list[dict[str, Any]]:
        """Those that can decrypt. Raises if there is none."""
        found = self._gpg.list_keys(secret=True)
        usable = [key for key in found if any("e" in part["cap"] for part in _parts(key))]
        if not usable:
            said = [line for line in found.stderr.splitlines() if "agent" in line or "denied" in line]
            raise fault(
                " ".join([f"The keyring in {self.folder} has no secret key to decrypt with.", *said[:1]]),
                self.import_hint("secret"),
            )
        return usable

    def signer_keys(self) -> dict[str, dict[str, Any]]:
        """The key or subkey of each of signed_by. Raises if one is missing."""
        found = {part["fingerprint"]: part for key in self._gpg.list_keys() for part in _parts(key)}
        for signer in self.signers:
            if signer not in found:
                raise fault(
                    f"signed_by names {signer}, which is not in the keyring in {self.folder}.",
                    self.import_hint("sender's public"),
                )
        return {signer: found[signer] for signer in self.signers}

    def encrypt_sample(self, fingerprint: str) -> bytes | None:
        """A small message to one of our own keys; None if that has expired or was revoked."""
        result = self._gpg.encrypt(b"sample", fingerprint, armor=False)
        return bytes(result.data) if result.ok else None

    def locked(self) -> FtranError:
        if self._passphrase_file:
            message = f"The passphrase in {self._passphrase_file} does not unlock the secret key"
        else:
            message = "A passphrase is needed for the secret key"
        return fault(f"{message} in {self.folder}.", "Put the key's passphrase in the passphrase_file.")

    def import_hint(self, kind: str) -> str:
        folder = shlex.quote(str(self.folder))
        return f"Import the {kind} key: mkdir -p -m 700 {folder} && gpg --homedir {folder} --import KEY_FILE"


def fault(message: str, hint: str) -> FtranError:
    return FtranError(Code.SETUP_FAULT, message, hint)


def _parts(key: dict[str, Any]) -> list[dict[str, Any]]:
    subkeys = key.get("subkey_info", {})
    return [key, *(subkeys[key_id] | {"fingerprint": mark} for key_id, _, mark, _ in key["subkeys"])]

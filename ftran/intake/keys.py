"""The keyring that a home decrypts with. Whatever is wrong here is our fault, never a sender's."""

import shlex
import tempfile
from collections.abc import Callable
from typing import IO

from ftran.config.home import Home
from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.intake.gpg import Gpg, PgpKey, Report


class Keys:
    def __init__(self, settings: Settings, home: Home) -> None:
        self.folder = home.path / settings.gnupg_home
        self.signers = ["".join(signer.split()).upper() for signer in settings.signed_by]
        self._passphrase_file = settings.passphrase_file
        self._passphrase = home.secret(settings.passphrase_file) if settings.passphrase_file else ""
        if any(character in self._passphrase for character in "\r\n\0"):
            raise fault(f"{settings.passphrase_file} has more than one line.", "Keep only the passphrase.")
        try:
            if not self.folder.is_dir():
                raise fault(f"The gnupg_home {self.folder} does not exist.", self.import_hint("secret"))
            self._gpg = Gpg(self.folder)
        except OSError as error:
            raise fault(
                f"GnuPG cannot be run on {self.folder}: {error}",
                "Install GnuPG (on Debian or Ubuntu: apt-get install gnupg), and check the folder's rights.",
            ) from None

    def decrypt(self, file: IO[bytes], write: Callable[[bytes], None]) -> Report:
        options = [] if self.signers else ["--skip-verify"]
        return self._gpg.decrypt_into(file, write, self._passphrase, options)

    def secret_keys(self) -> list[str]:
        """The fingerprints of those that can decrypt. Raises if there is none."""
        found, log = self._gpg.list_keys(secret=True)
        usable = list(dict.fromkeys(key.primary for key in found if "e" in key.uses))
        if not usable:
            said = [line for line in log.splitlines() if "agent" in line or "denied" in line]
            raise fault(
                " ".join([f"The keyring in {self.folder} has no secret key to decrypt with.", *said[:1]]),
                self.import_hint("secret"),
            )
        return usable

    def signer_keys(self) -> dict[str, PgpKey]:
        """The key or subkey of each of signed_by. Raises if one is missing."""
        found = {key.fingerprint: key for key in self._gpg.list_keys()[0]}
        for signer in self.signers:
            if signer not in found:
                raise fault(
                    f"signed_by names {signer}, which is not in the keyring in {self.folder}.",
                    self.import_hint("sender's public"),
                )
        return {signer: found[signer] for signer in self.signers}

    def working_keys(self) -> list[str]:
        """The current secret keys that open a message encrypted to them. Raises if all are locked."""
        if self._passphrase:
            self._gpg.forget_passphrases()  # Or the agent's memory would hide a wrong one.
        samples = {
            mark: sample for mark in self.secret_keys() if (sample := self._gpg.encrypt(b"sample", mark))
        }
        working = [mark for mark, sample in samples.items() if self._opens(sample)]
        if samples and not working:
            raise self.locked()
        return working

    def _opens(self, message: bytes) -> bool:
        with tempfile.TemporaryFile(buffering=0) as file:
            file.write(message)
            return self.decrypt(file, lambda _: None).intact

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

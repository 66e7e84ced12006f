"""Decrypts an OpenPGP file with the home's keyring, and checks who signed it."""

import shlex
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from typing import IO, BinaryIO

from ftran.config.home import Home
from ftran.config.settings import Export, Settings
from ftran.errors import Code, FtranError
from ftran.intake.downloads import Scratch
from ftran.intake.gpg import SIGNATURE_VERDICTS, Gpg, PgpKey, Report, writable_view

_SIGNATURE_FAULTS = {
    "BADSIG": "its signature does not match its content",
    "REVKEYSIG": "it is signed with a revoked key",
    "EXPKEYSIG": "it is signed with an expired key",
    "EXPSIG": "its signature has expired",
    "ERRSIG": "gpg cannot check its signature, which may use a weak hash or be older than its key",
    "NO_PUBKEY": "it is signed with a key that is not in signed_by",
    "GOODSIG": "it is signed with a key that is not in signed_by",
}
# In libgpg-error: a bad passphrase, none given, no pinentry, cancelled.
_LOCKED = {11, 177, 85, 99}
# No agent, an agent's error, or the end of its pipe. Bit 15 marks a system error, such as a denied right.
_AGENT_FAILED = {77, 78, 16383}
_SYSTEM_ERROR = 2**15


def decrypt(name: str, file: BinaryIO, settings: Settings, home: Home) -> BinaryIO:
    """The plaintext, in a file with no name, for the caller to close."""
    keys = _Keys(settings, home)
    with Scratch(f"{name}, once decrypted,", settings, home) as plain:
        report = keys.decrypt(file, plain.write)
        if not report.intact:
            _blame_setup(report, keys)
            raise _not_decrypted(name, report)
        if keys.signers:
            _check_signature(name, report, keys)
        return plain.finish()


def seal(
    name: str,
    plain: BinaryIO,
    write: Callable[[bytes], object],
    export: Export,
    settings: Settings,
    home: Home,
) -> None:
    """Encrypt and sign it as the export asks. A name that ends in .asc gets armour."""
    keys = _Keys(settings, home)
    recipients, signer = [*map(_bare, export.encrypt_to)], export.sign_with and _bare(export.sign_with)
    keys.seal(plain, write, recipients, signer, armour=name.lower().endswith(".asc"))


def _bare(fingerprint: str) -> str:
    return "".join(fingerprint.split()).upper()


def check_keys(settings: Settings, home: Home) -> str:
    """Try the keyring as a run would. Returns a line on what it holds."""
    keys = _Keys(settings, home)
    working = keys.working_keys()
    if not working:
        raise _setup_fault(
            f"Every secret key in {keys.folder} has expired or was revoked, so no sender can encrypt to it.",
            "Extend it with gpg --quick-set-expire, or make a new one, and give senders the public key.",
        )
    found = [f"decrypts with {', '.join(working)}"]
    for signer, key in keys.signer_keys().items():
        if key.validity in ("e", "r"):
            state = "has expired" if key.validity == "e" else "was revoked"
            raise _setup_fault(
                f"The signed_by key {signer} {state}.", keys.import_hint("sender's current public")
            )
        until = f" until {datetime.fromtimestamp(int(key.expires), UTC):%Y-%m-%d}" if key.expires else ""
        found.append(f"accepts signatures of {signer}{until}")
    return "; ".join(found)


class _Keys:
    """The keyring that a home decrypts with. Whatever is wrong here is our fault, never a sender's."""

    def __init__(self, settings: Settings, home: Home) -> None:
        self.folder = home.path / settings.gnupg_home
        self.signers = [*map(_bare, settings.signed_by)]
        self._passphrase_source = settings.passphrase_env or settings.passphrase_file
        self._passphrase = home.secret(settings.passphrase_file, settings.passphrase_env)
        if any(character in self._passphrase for character in "\r\n\0"):
            raise _setup_fault(
                f"{self._passphrase_source} has more than one line.", "Keep only the passphrase."
            )
        try:
            if not self.folder.is_dir():
                raise _setup_fault(
                    f"The gnupg_home {self.folder} does not exist.", self.import_hint("secret")
                )
            self._gpg = Gpg(writable_view(self.folder, home))
        except OSError as error:
            raise _setup_fault(
                f"GnuPG cannot be run on {self.folder}: {error}",
                "Install GnuPG (on Debian or Ubuntu: apt-get install gnupg), and check the folder's rights.",
            ) from None

    def decrypt(self, file: IO[bytes], write: Callable[[bytes], None]) -> Report:
        options = [] if self.signers else ["--skip-verify"]
        return self._gpg.decrypt_into(file, write, self._passphrase, options)

    def seal(
        self,
        plain: BinaryIO,
        write: Callable[[bytes], object],
        recipients: list[str],
        signer: str | None,
        *,
        armour: bool,
    ) -> None:
        log = self._gpg.seal(plain, write, recipients, signer, self._passphrase, armour=armour)
        if log is None:
            return
        wanted = [("encrypt_to", one, "partner's public") for one in recipients]
        for key, fingerprint, kind in [*wanted, *([("sign_with", signer, "secret")] if signer else [])]:
            found = {one.fingerprint: one for one in self._gpg.list_keys(secret=kind == "secret")[0]}
            if fingerprint not in found:
                message = f"{key} names {fingerprint}, which is not in the keyring in {self.folder}."
                raise _setup_fault(message, self.import_hint(kind))
            if found[fingerprint].validity in ("e", "r"):
                state = "has expired" if found[fingerprint].validity == "e" else "was revoked"
                raise _setup_fault(
                    f"The {key} key {fingerprint} {state}.", self.import_hint(f"current {kind}")
                )
        if "passphrase" in log or "can't get input" in log:
            raise self.locked()
        raise _setup_fault(
            f"gpg could not encrypt or sign it: {' '.join(log.split())[:300]}", "Check the keys."
        )

    def secret_keys(self) -> list[str]:
        """The fingerprints of those that can decrypt. Raises if there is none."""
        found, log = self._gpg.list_keys(secret=True)
        usable = list(dict.fromkeys(key.primary for key in found if "e" in key.uses))
        if not usable:
            said = [line for line in log.splitlines() if "agent" in line or "denied" in line]
            raise _setup_fault(
                " ".join([f"The keyring in {self.folder} has no secret key to decrypt with.", *said[:1]]),
                self.import_hint("secret"),
            )
        return usable

    def signer_keys(self) -> dict[str, PgpKey]:
        """The key or subkey of each of signed_by. Raises if one is missing."""
        found = {key.fingerprint: key for key in self._gpg.list_keys()[0]}
        for signer in self.signers:
            if signer not in found:
                raise _setup_fault(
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
        if self._passphrase_source:
            message = f"The passphrase in {self._passphrase_source} does not unlock the secret key"
        else:
            message = "A passphrase is needed for the secret key"
        return _setup_fault(
            f"{message} in {self.folder}.",
            "Put the key's passphrase in the passphrase_file, or passphrase_env.",
        )

    def import_hint(self, kind: str) -> str:
        folder = shlex.quote(str(self.folder))
        return f"Import the {kind} key: mkdir -p -m 700 {folder} && gpg --homedir {folder} --import KEY_FILE"


def _setup_fault(message: str, hint: str) -> FtranError:
    return FtranError(Code.SETUP_FAULT, message, hint)


def _blame_setup(report: Report, keys: _Keys) -> None:
    """Raise if the fault is ours, so that the sender's file is not refused for it."""
    if report.endless:
        return
    codes = {
        int(words[1]) & 0xFFFF
        for words in report.arguments("ERROR")
        if words[0] == "pkdecrypt_failed" and words[1].isdigit()
    }
    if report.returncode < 0 or any(code in _AGENT_FAILED or code & _SYSTEM_ERROR for code in codes):
        raise FtranError(
            Code.INTERRUPTED,
            "gpg or its agent stopped before the file was decrypted.",
            "Run the same command again. If this lasts, run `ftran check`.",
        )
    if codes & _LOCKED or (report.arguments("NEED_PASSPHRASE") and not report.arguments("DECRYPTION_KEY")):
        raise keys.locked()
    keys.secret_keys()
    # For a hidden recipient, gpg reports a key that it could not unlock as one that it does not have.
    if report.hides_recipient:
        keys.working_keys()


def _not_decrypted(name: str, report: Report) -> FtranError:
    keywords = report.keywords
    recipients = [words[0] for words in report.arguments("ENC_TO")]
    hint = "Ask the sender to encrypt it to your public key, and to drop it again in binary mode."
    if report.endless:
        cause = "it has too many recipients, signatures or faults to check"
    elif recipients and len(report.arguments("NO_SECKEY")) >= len(recipients):
        cause = f"it is encrypted to the key {', '.join(recipients[:10])}, which is not ours"
    elif "NEED_PASSPHRASE_SYM" in keywords and not recipients:
        cause = "it is encrypted with a passphrase, not to a key"
    elif any("plaintext" in words[0] for words in report.arguments("ERROR")):
        cause = "it holds more than one message"
    elif fatal := {"BADSIG", "EXPSIG"}.intersection(keywords):  # gpg stops at these, before the end.
        cause = _SIGNATURE_FAULTS[min(fatal)]
    elif report.lacks_integrity:
        cause = "it has no integrity protection, so a change to it could not be noticed"
        hint = (
            "Ask the sender to turn on the integrity check (MDC) in its PGP software, and to drop it again. "
            "In GnuPG, that means leaving out --rfc2440 and --disable-mdc."
        )
    elif recipients or "BEGIN_DECRYPTION" in keywords:
        cause = "it is cut short or damaged"
    elif "PLAINTEXT" in keywords:
        cause = "it is OpenPGP, but only signed or stored, not encrypted"
    else:
        cause = "it is not an OpenPGP message, or not a whole one"
        hint += " If this sender does not encrypt, set encryption = false."
    return FtranError(Code.DECRYPTION_FAILED, f"{name} cannot be decrypted: {cause}.", hint)


def _check_signature(name: str, report: Report, keys: _Keys) -> None:
    verdicts: list[list[str]] = []
    inside = False
    for keyword, *words in report.lines:
        inside = keyword == "BEGIN_DECRYPTION" or (inside and keyword != "END_DECRYPTION")
        if inside and keyword in SIGNATURE_VERDICTS:
            verdicts.append([keyword, words[0]])
        elif inside and keyword == "NO_PUBKEY" and verdicts:
            verdicts[-1][0] = keyword
        # gpg calls an expired or revoked key's signature valid too: only GOODSIG tells them apart.
        elif inside and keyword == "VALIDSIG" and verdicts and verdicts[-1][0] == "GOODSIG":
            subkey_and_primary = {words[0], *words[9:10]}  # GnuPG may add fields after the tenth.
            if subkey_and_primary.intersection(keys.signers):
                return
    if "ERRSIG" in report.keywords:
        keys.signer_keys()
    cause = f"{_SIGNATURE_FAULTS[verdicts[0][0]]} (key {verdicts[0][1]})" if verdicts else "it is not signed"
    raise FtranError(
        Code.DECRYPTION_FAILED,
        f"{name} is refused: {cause}.",
        "Ask the sender to sign it with a current key that signed_by names, as it is encrypted. "
        "If the sender has renewed its key, import the public key again.",
    )

"""Decrypts an OpenPGP file, and checks who signed it."""

from datetime import UTC, datetime
from typing import BinaryIO

from ftran.config.home import Home
from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.intake.gpg import SIGNATURE_VERDICTS, Report
from ftran.intake.keys import Keys, fault
from ftran.intake.scratch import Scratch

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
    keys = Keys(settings, home)
    with Scratch(f"{name}, once decrypted,", settings, home) as plain:
        report = keys.decrypt(file, plain.write)
        if not report.intact:
            _blame_setup(report, keys)
            raise _not_decrypted(name, report)
        if keys.signers:
            _check_signature(name, report, keys)
        return plain.finish()


def check_keys(settings: Settings, home: Home) -> str:
    """Try the keyring as a run would. Returns a line on what it holds."""
    keys = Keys(settings, home)
    working = keys.working_keys()
    if not working:
        raise fault(
            f"Every secret key in {keys.folder} has expired or was revoked, so no sender can encrypt to it.",
            "Extend it with gpg --quick-set-expire, or make a new one, and give senders the public key.",
        )
    found = [f"decrypts with {', '.join(working)}"]
    for signer, key in keys.signer_keys().items():
        if key.validity in ("e", "r"):
            state = "has expired" if key.validity == "e" else "was revoked"
            raise fault(f"The signed_by key {signer} {state}.", keys.import_hint("sender's current public"))
        until = f" until {datetime.fromtimestamp(int(key.expires), UTC):%Y-%m-%d}" if key.expires else ""
        found.append(f"accepts signatures of {signer}{until}")
    return "; ".join(found)


def _blame_setup(report: Report, keys: Keys) -> None:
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


def _check_signature(name: str, report: Report, keys: Keys) -> None:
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

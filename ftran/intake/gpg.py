"""GnuPG: its home, its processes, and all that it says of a message."""

import codecs
import copy
import hashlib
import itertools
import os
import selectors
import signal
import stat
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, BinaryIO, NamedTuple, cast

import gnupg

from ftran.config.environment import for_programs
from ftran.config.home import Home
from ftran.errors import Code, FtranError

_MAX_HOME_BYTES = 80  # The agent's sockets lie in the home, and a socket's path has about 100 bytes.

STALL_SECONDS = 60.0
_MAX_SAID_BYTES = 2**18
_BLOCK_BYTES = 2**20
_CANCEL = "\x04"  # With no line end, which gpg would take for the next answer.

# No gpg.conf, which could weaken a check, and no network. signed_by takes the place of trust.
_KEYRING_FILES = (
    *((".", name) for name in ("pubring.kbx", "pubring.gpg", "common.conf", "gpg-agent.conf")),
    ("public-keys.d", "pubring.db"),
    ("private-keys-v1.d", "*.key"),
)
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


class Gpg:
    """A GnuPG home: its keys through python-gnupg, and all that gpg says of a sender's message."""

    def __init__(self, folder: Path) -> None:
        self._home = short_path(folder)
        try:
            self._library = _TimedGPG(
                gnupghome=str(self._home),
                options=_OPTIONS,
                env=for_programs(),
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

    def seal(
        self,
        plain: BinaryIO,
        write: Callable[[bytes], object],
        recipients: list[str],
        signer: str | None,
        passphrase: str,
        *,
        armour: bool,
    ) -> str | None:
        """Encrypt it, sign it, or both. Returns gpg's log, unless `write` has had the whole message."""
        library, size = copy.copy(self._library), plain.seek(0, os.SEEK_END)
        plain.seek(0)

        def take(block: bytes) -> bool:
            write(block)
            return False  # Or python-gnupg would keep it in memory too.

        library.on_data, library.buffer_size, library.progress = take, _BLOCK_BYTES, plain.tell
        options = ["--compress-level", "1", *(["--local-user", signer] if signer else [])]
        secret = passphrase.encode().decode(_BYTES_AS_TEXT) if signer and passphrase else None
        if recipients:
            options += ["--sign"] * bool(signer)
            done = library.encrypt_file(
                plain, recipients, passphrase=secret, armor=armour, extra_args=options
            )
        else:
            done = library.sign_file(
                plain, passphrase=secret, clearsign=False, binary=not armour, extra_args=options
            )
        if failure := getattr(done, "on_data_failure", None):
            raise failure
        # gpg takes a read that failed for the end of its input.
        return None if done.returncode == 0 and plain.tell() == size else _as_written(done.stderr)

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
        process = _GpgProcess(file, passphrase)
        returncode = process.run(command, write, start)
        lines = [
            [word.decode(errors="replace") for word in line.split()[1:]]
            for line in process.status.split(b"\n")[:-1]
        ]
        return Report(lines, process.log.decode(errors="replace"), returncode, process.said_too_much)

    def forget_passphrases(self) -> None:
        tell_agent(self._home, "reloadagent")


def writable_view(keyring: Path, home: Home) -> Path:
    """gpg keeps locks and its agent's socket beside the keys. Read-only keys get links in var/."""
    if os.access(keyring, os.W_OK):
        return keyring
    view = home.make_private(home.var() / f"gnupg-{hashlib.sha256(bytes(keyring)).hexdigest()[:8]}")
    for folder, pattern in _KEYRING_FILES:
        # Unlike a glob, listing reports a folder that may not be read.
        files = (keyring / folder).iterdir() if (keyring / folder).exists() else ()
        for file in (file for file in files if file.match(pattern)):
            with suppress(FileExistsError):
                (home.make_private(view / folder) / file.name).symlink_to(file)
    return view


def short_path(home: Path) -> Path:
    """The home itself, or a link to it. The link stays, since the agent outlives a run."""
    if len(bytes(home)) <= _MAX_HOME_BYTES:
        return home
    links = Path(f"/tmp/ftran-gnupg-{os.geteuid()}")  # TMPDIR may be long itself.
    links.mkdir(mode=0o700, exist_ok=True)
    found = links.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise PermissionError(f"{links} is not a private folder of this user")
    link = links / hashlib.sha256(bytes(home)).hexdigest()[:24]
    with suppress(FileExistsError):
        link.symlink_to(home)
    return link


def tell_agent(home: Path, command: str) -> None:
    """If one runs. python-gnupg has no call for the agent."""
    asking = ["gpg-connect-agent", "--homedir", str(home), "--no-autostart", command, "/bye"]
    try:
        subprocess.run(asking, input=b"", capture_output=True, timeout=STALL_SECONDS, env=for_programs())
    except subprocess.TimeoutExpired:
        raise _stalled() from None


class _TimedGPG(gnupg.GPG):  # type: ignore[misc]
    """python-gnupg has no time-out, and no public way to the process. Every call of its own ends here."""

    progress: Callable[[], int] = int
    """How far gpg has got. While that changes, it has not stalled."""

    def _collect_output(self, process: subprocess.Popen[bytes], *arguments: Any, **named: Any) -> Any:
        has_ended = threading.Event()

        def watch(reached: int) -> None:
            while not has_ended.wait(STALL_SECONDS):
                if reached == (reached := self.progress()):
                    process.kill()

        threading.Thread(target=watch, args=[self.progress()], daemon=True).start()
        try:
            returncode = super()._collect_output(process, *arguments, **named)
            if returncode == -signal.SIGKILL:
                raise _stalled()
            return returncode
        finally:
            has_ended.set()


def _as_written(log: str) -> str:
    """Without the status lines, which python-gnupg has gpg put among its words."""
    lines = log.encode(_BYTES_AS_TEXT, "replace").decode(errors="replace").split("\n")
    return "\n".join(line for line in lines if not line.startswith("[GNUPG:]")).strip()


class _GpgProcess:
    """One run of gpg on a sender's message, which cannot hang, and whose status lines no message can write.

    The status has a pipe of its own, because the log quotes the message.

    gpg gets the passphrase only when it asks for a key's. Given it beforehand, it would try it on a message
    that also has a passphrase of its own, and now and then take the wrong result for right.
    """

    def __init__(self, file: IO[bytes], passphrase: str) -> None:
        self._input = file.fileno()
        self._passphrase = passphrase
        self._written = self._status_read = 0
        self._wants_key_passphrase = False
        self.status, self.log = bytearray(), bytearray()

    @property
    def said_too_much(self) -> bool:
        return len(self.status) + len(self.log) > _MAX_SAID_BYTES

    def run(self, command: list[str], write: Callable[[bytes], object], start: int = 0) -> int:
        """Give gpg the file from `start`, and `write` its output. Returns the exit code."""
        with ExitStack() as stack:
            # gpg shares the file's position, which Python's buffer takes to be its own.
            stack.callback(os.lseek, self._input, self._position, os.SEEK_SET)
            os.lseek(self._input, start, os.SEEK_SET)
            (status, status_end), (secret_end, secret) = _pipe(stack), _pipe(stack)
            ends = {"--status-fd": status_end.fileno(), "--command-fd": secret_end.fileno()}
            process = subprocess.Popen(
                [command[0], *(f"{option}={end}" for option, end in ends.items()), *command[1:]],
                stdin=self._input,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=list(ends.values()),
                env=for_programs(),
            )
            stack.enter_context(process)
            status_end.close()
            thread = stack.enter_context(ThreadPoolExecutor(1))
            listening = thread.submit(self._listen, process, status, secret)
            stack.callback(process.kill)
            while block := cast(IO[bytes], process.stdout).read(_BLOCK_BYTES):
                self._written += len(block)
                write(block)
            listening.result()
            return process.wait()

    @property
    def _position(self) -> int:
        return os.lseek(self._input, 0, os.SEEK_CUR)

    def _listen(self, process: subprocess.Popen[bytes], status: IO[bytes], answers: IO[bytes]) -> None:
        progress, moved_at = (0, 0, 0), time.monotonic()
        with selectors.DefaultSelector() as pipes:
            pipes.register(status, selectors.EVENT_READ, self.status)
            pipes.register(cast(IO[bytes], process.stderr), selectors.EVENT_READ, self.log)
            while pipes.get_map():
                for pipe, _ in pipes.select(STALL_SECONDS / 10):
                    pipe.data.extend(said := os.read(pipe.fd, _MAX_SAID_BYTES))
                    if not said:
                        pipes.unregister(pipe.fd)
                if self.said_too_much:
                    return process.kill()
                self._answer(answers)
                if progress != (progress := (self._position, self._written, len(self.status))):
                    moved_at = time.monotonic()
                elif time.monotonic() - moved_at > STALL_SECONDS:
                    process.kill()
                    raise _stalled()

    def _answer(self, answers: IO[bytes]) -> None:
        """gpg says whose passphrase it needs, and then asks. Any other question is cancelled."""
        *lines, unfinished = self.status[self._status_read :].split(b"\n")
        self._status_read = len(self.status) - len(unfinished)
        for line in lines:
            keyword = line.removeprefix(b"[GNUPG:] ").partition(b" ")[0]
            if keyword.startswith(b"NEED_PASSPHRASE"):
                self._wants_key_passphrase = keyword == b"NEED_PASSPHRASE"
            elif keyword.startswith(b"GET_"):
                is_due = keyword == b"GET_HIDDEN" and self._wants_key_passphrase
                _say(answers, f"{self._passphrase}\n" if is_due and self._passphrase else _CANCEL)
                self._wants_key_passphrase = False


def _stalled() -> FtranError:
    return FtranError(
        Code.INTERRUPTED,
        f"gpg made no progress for {STALL_SECONDS:g} seconds.",
        "Its agent may hang, or another program may hold the keyring's lock. "
        "Stop that gpg-agent or program, then run the same command again.",
    )


def _say(pipe: IO[bytes], text: str) -> None:
    pipe.write(text.encode())
    pipe.flush()


def _pipe(stack: ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return stack.enter_context(os.fdopen(reading, "rb")), stack.enter_context(os.fdopen(writing, "wb"))

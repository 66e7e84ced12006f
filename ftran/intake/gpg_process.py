"""One run of gpg on a sender's message, which cannot hang, and whose status lines no message can write."""

import os
import selectors
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import IO, cast

from ftran.errors import Code, FtranError

STALL_SECONDS = 60.0
_MAX_SAID_BYTES = 2**18
_BLOCK_BYTES = 2**20
_CANCEL = "\x04"  # With no line end, which gpg would take for the next answer.


class GpgProcess:
    """The status has a pipe of its own, because the log quotes the message.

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
                env=os.environ | {"LC_ALL": "C"},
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
                    raise stalled()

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


def stalled() -> FtranError:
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

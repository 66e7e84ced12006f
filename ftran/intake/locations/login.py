"""Checks a server's host key, and logs in to it."""

import fnmatch
import logging
import re
import shlex
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import paramiko
from paramiko.common import cMSG_SERVICE_REQUEST
from paramiko.ssh_exception import IncompatiblePeer

from ftran.config.environment import as_file
from ftran.config.home import Home, LocationConfig
from ftran.errors import Code, FtranError
from ftran.intake.locations.sftp_session import WINDOW_BYTES, Link, Session
from ftran.intake.locations.storage import Address

_KEEPALIVE_SECONDS = 30

# It logs a traceback for every lost link; we report those ourselves.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False


_Base: Any = paramiko.Transport  # Its message layer has no type stubs.

_HASHED_HOST = re.compile(r"\|1\|[A-Za-z0-9+/]{27}=\|\S+")


class _KnownHosts:
    """paramiko's own reader keeps one key of each kind, and fails on a marker or any host's damaged line."""

    def __init__(self, file: Path, address: Address) -> None:
        self._file, self._address = file, address
        lines = [words for line in _read_known_hosts(file).splitlines() if len(words := line.split()) >= 3]
        self._keys = {words[2]: words[1] for words in lines if self._is_among(words[0])}
        self._revoked = {key for words in lines if words[0] == "@revoked" for key in words[3:4]}

    def has_kind(self, algorithm: str) -> bool:
        return ("ssh-rsa" if algorithm.startswith("rsa-") else algorithm) in self._keys.values()

    def check(self, shown: paramiko.PKey) -> None:
        file, address, key = self._file, self._address, shown.get_base64()
        if key in self._revoked:
            raise FtranError(
                Code.HOST_KEY_REFUSED,
                f"The host key of {address}, {shown.fingerprint}, is marked as revoked in {file}.",
                "Another machine may be posing as the server. If not, its owner must give it a new key.",
            )
        if key in self._keys:
            return
        quoted = shlex.quote(str(file))
        add = f"echo {shlex.quote(f'{address.known_as} {shown.get_name()} {key}')} >> {quoted}"
        if self._keys:
            raise FtranError(
                Code.HOST_KEY_REFUSED,
                f"The host key of {address} has changed: it is now {shown.fingerprint}.",
                "Another machine may be posing as the server. If its owner confirms that fingerprint, run: "
                f"ssh-keygen -R {shlex.quote(address.known_as)} -f {quoted} && {add}",
            )
        raise FtranError(
            Code.HOST_KEY_REFUSED,
            f"The host key of {address}, {shown.fingerprint}, is not in {file}.",
            f"Have the server's owner confirm that fingerprint, then run: {add}",
        )

    def _is_among(self, hosts: str) -> bool:
        if _HASHED_HOST.fullmatch(hosts):
            return paramiko.HostKeys.hash_host(self._address.known_as, hosts) == hosts
        name = self._address.known_as
        # Only * and ? are wildcards: the brackets of [host]:port stand for themselves.
        patterns = hosts.lower().replace("[", "[[]").split(",")
        matching = [one for one in patterns if fnmatch.fnmatchcase(name, one.removeprefix("!"))]
        return bool(matching) and not hosts.startswith("#") and not any(one[0] == "!" for one in matching)


def _read_known_hosts(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", errors="replace")
    except FileNotFoundError:
        return ""
    except OSError as error:
        message = f"Cannot read the known_hosts file {file}: {error.strerror}."
        raise FtranError(Code.INVALID_CONFIG, message, "Check its path and rights.") from None


class _Transport(_Base):  # type: ignore[misc]
    """Asks for the login service once. paramiko asks before each method, at which Go's servers hang up.

    So does paramiko's ServiceRequestingTransport, but that waits for ever on a link that is cut, can miss
    a quick answer, and fails on keyboard-interactive.
    """

    _has_asked = False

    def _send_message(self, message: paramiko.Message) -> None:
        data = message.asbytes()
        if data.startswith(cMSG_SERVICE_REQUEST):
            if self._has_asked:
                self.auth_handler._parse_service_accept(paramiko.Message(data[1:]))
                return
            self._has_asked = True
        super()._send_message(message)


def log_in(address: Address, home: Home) -> Session:
    config = home.locations[address.location]
    key = _private_key(home, config) if config.key_file or config.key_env else None
    sources = (config.password_file, config.password_env)
    password = home.secret(*sources) if any(sources) else None
    known = _KnownHosts(home.path / config.known_hosts, address)

    link = Link(address, config.timeout_seconds)
    transport = _Transport(link.socket)
    # The link's time-out must come first: paramiko reports its own as a refused login.
    later = 2 * config.timeout_seconds + 1
    transport.banner_timeout = transport.handshake_timeout = transport.auth_timeout = later
    try:
        with link.waiting():
            _negotiate(transport, known, address)
            known.check(transport.get_remote_server_key())
        with link.waiting():
            _authenticate(transport, address, key, password)
        with link.waiting():
            channel = _open_channel(transport, address)
        transport.set_keepalive(_KEEPALIVE_SECONDS)
        return Session(channel, link, config.max_requests)
    except BaseException:
        link.close()
        transport.close()
        raise


def _private_key(home: Home, config: LocationConfig) -> paramiko.PKey:
    passphrase = home.secret(config.key_passphrase_file, config.key_passphrase_env).encode() or None
    file = config.key_file or ""
    with nullcontext(home.path / file) if file else as_file(home.secret(None, config.key_env)) as path:
        try:
            return paramiko.PKey.from_path(path, passphrase)  # type: ignore[arg-type]
        except OSError as error:
            problem = error.strerror
        except Exception:  # paramiko passes on whatever its cryptography raises.
            problem = "it is no private key, key_passphrase_file does not fit it, or its cipher is not AES"
    source = f"key_file {home.path / home.as_written(file)}" if file else f"key in {config.key_env}"
    raise FtranError(
        Code.INVALID_CONFIG,
        f"Cannot use the {source}: {problem}.",
        "Name an Ed25519, ECDSA or RSA private key in OpenSSH's format, "
        "with key_passphrase_file if it has a passphrase.",
    )


def _negotiate(transport: paramiko.Transport, known: _KnownHosts, address: Address) -> None:
    """Ask for a kind of host key that we can check, and for the fastest cipher."""
    options = transport.get_security_options()
    options.key_types = sorted(options.key_types, key=lambda kind: not known.has_kind(kind))
    options.ciphers = [cipher for mode in ("-gcm", "-ctr") for cipher in options.ciphers if mode in cipher]
    options.digests = [digest for digest in options.digests if digest.startswith("hmac-sha2-")]
    try:
        transport.start_client()
    except IncompatiblePeer as error:
        raise FtranError(
            Code.SETUP_FAULT,
            f"{address} has no secure method in common with ftran: {error}.",
            "Ask the server's owner to enable current ones, such as curve25519-sha256@libssh.org, "
            "ssh-ed25519, aes256-ctr and hmac-sha2-256. CBC ciphers, MD5 and SHA-1 are not used.",
        ) from None


def _authenticate(
    transport: paramiko.Transport, address: Address, key: paramiko.PKey | None, password: str | None
) -> None:
    def attempt(method: Callable[[], list[str]]) -> list[str]:
        """The methods that the server wants as well, if this one was right."""
        with suppress(paramiko.AuthenticationException):
            return method()
        return []

    if key:
        attempt(partial(transport.auth_publickey, address.user, key))
    if password is not None and transport.is_active() and not transport.is_authenticated():
        wanted = attempt(partial(transport.auth_password, address.user, password))
        if key and "publickey" in wanted:
            attempt(partial(transport.auth_publickey, address.user, key))
    if not transport.is_active():
        raise EOFError
    if not transport.is_authenticated():
        raise FtranError(
            Code.LOGIN_REFUSED,
            f"{address} refused the login of {address.user}.",
            "Check the user in the url, and that the server accepts the key_file or password_file. "
            "Some servers want both.",
        )


def _open_channel(transport: paramiko.Transport, address: Address) -> paramiko.Channel:
    channel = transport.open_session(window_size=WINDOW_BYTES)
    try:
        channel.invoke_subsystem("sftp")
    except paramiko.SSHException:
        transport.global_request("keepalive@openssh.com")  # Tells a refusal from a link that is closing.
        if not transport.is_active():
            raise
        raise FtranError(
            Code.LOGIN_REFUSED,
            f"{address} lets {address.user} log in, but not use SFTP.",
            "Ask the server's owner to enable the sftp subsystem.",
        ) from None
    return channel

"""Checks a server's host key, and logs in to it."""

import logging
import shlex
from contextlib import suppress
from pathlib import Path

import paramiko
from paramiko.hostkeys import InvalidHostKey
from paramiko.pkey import UnknownKeyType

from ftran.config.home import Home
from ftran.errors import Code, FtranError
from ftran.locations.address import Address
from ftran.locations.link import Link
from ftran.locations.sftp_session import Session

_KEEPALIVE_SECONDS = 30

# It logs a traceback for every lost link; we report those ourselves.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False


def log_in(address: Address, home: Home) -> Session:
    config = home.locations[address.location]
    if not config.key_file and not config.password_file:
        raise FtranError(
            Code.INVALID_CONFIG,
            f"ftran.toml: locations.{address.location} has no way to log in.",
            "Add key_file or password_file.",
        )
    key = _private_key(home, config.key_file, config.key_passphrase_file) if config.key_file else None
    password = home.secret(config.password_file) if config.password_file else None
    known_hosts = home.path / config.known_hosts
    known = _known_keys(known_hosts, address)

    link = Link(address, config.timeout_seconds)
    transport = paramiko.Transport(link.socket)
    # The link's time-out must come first: paramiko reports its own as a refused login.
    later = 2 * config.timeout_seconds + 1
    transport.banner_timeout = transport.handshake_timeout = transport.auth_timeout = later
    try:
        with link.waiting():
            _prefer(transport, known)
            transport.start_client()
            _check_host_key(transport.get_remote_server_key(), known, known_hosts, address)
        with link.waiting():
            _authenticate(transport, address, key, password)
        with link.waiting():
            channel = _open_channel(transport, address)
        transport.set_keepalive(_KEEPALIVE_SECONDS)
        return Session(channel, link)
    except BaseException:
        link.close()
        transport.close()
        raise


def _private_key(home: Home, file: str, passphrase_file: str | None) -> paramiko.PKey:
    passphrase = home.secret(passphrase_file).encode() if passphrase_file else None
    try:
        return paramiko.PKey.from_path(home.path / file, passphrase)  # type: ignore[arg-type]
    except OSError as error:
        problem = error.strerror
    except (ValueError, TypeError, paramiko.SSHException, UnknownKeyType):
        problem = "it is no private key, or key_passphrase_file does not fit it"
    raise FtranError(
        Code.INVALID_CONFIG,
        f"Cannot use the key_file {home.path / file}: {problem}.",
        "Name an Ed25519, ECDSA or RSA private key in OpenSSH's format, "
        "with key_passphrase_file if it has a passphrase.",
    )


def _known_keys(file: Path, address: Address) -> dict[str, paramiko.PKey]:
    try:
        return dict(paramiko.HostKeys(str(file)).lookup(address.known_as) or {})
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, InvalidHostKey):
        raise FtranError(
            Code.INVALID_CONFIG,
            f"Cannot read the known_hosts file {file}.",
            "Check its rights. Its lines must be as ssh-keyscan prints them, with no @ markers.",
        ) from None


def _prefer(transport: paramiko.Transport, known: dict[str, paramiko.PKey]) -> None:
    """Ask for a kind of host key that we can check, and for the fastest cipher."""
    options = transport.get_security_options()
    options.key_types = sorted(
        options.key_types, key=lambda kind: ("ssh-rsa" if kind.startswith("rsa-") else kind) not in known
    )
    options.ciphers = sorted(options.ciphers, key=lambda cipher: "gcm" not in cipher)


def _check_host_key(
    shown: paramiko.PKey, known: dict[str, paramiko.PKey], file: Path, address: Address
) -> None:
    if shown in known.values():
        return
    quoted = shlex.quote(str(file))
    line = f"{address.known_as} {shown.get_name()} {shown.get_base64()}"
    add = f"echo {shlex.quote(line)} >> {quoted}"
    if known:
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


def _authenticate(
    transport: paramiko.Transport, address: Address, key: paramiko.PKey | None, password: str | None
) -> None:
    if key:
        with suppress(paramiko.AuthenticationException):
            transport.auth_publickey(address.user, key)
    if password is not None and not transport.is_authenticated():
        with suppress(paramiko.AuthenticationException):
            transport.auth_password(address.user, password)
    if not transport.is_active():
        raise EOFError
    if not transport.is_authenticated():
        raise FtranError(
            Code.LOGIN_REFUSED,
            f"{address} refused the login of {address.user}.",
            "Check the user in the url, and that the server accepts the key_file or password_file.",
        )


def _open_channel(transport: paramiko.Transport, address: Address) -> paramiko.Channel:
    channel = transport.open_session()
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

"""A sender's side: a private OpenSSH server on loopback, and a throwaway GnuPG home."""

import json
import os
import pwd
import shutil
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import gnupg

from ftran.errors import Code, FtranError
from ftran.intake.gpg import short_path, tell_agent

HOST = "127.0.0.1"

_INSTALL_OPENSSH = "Install OpenSSH. On Debian or Ubuntu: apt-get install openssh-server."
_SSHD_CONFIG = """\
HostKey "{folder}/host_key"
AuthorizedKeysFile "{escaped_folder}/id_ed25519.pub"
AuthenticationMethods publickey
StrictModes no
UsePAM {pam}
DisableForwarding yes
Subsystem sftp internal-sftp {sftp_options}
ForceCommand internal-sftp {sftp_options}
"""

_PGP_KEY_KIND = {
    "key_type": "EDDSA",
    "key_curve": "ed25519",
    "key_usage": "sign",
    "subkey_type": "ECDH",
    "subkey_curve": "cv25519",
    "subkey_usage": "encrypt",
}


@dataclass(frozen=True)
class Sshd:
    """A private OpenSSH server on loopback, for the current user, with keys of its own."""

    user: str
    port: int
    key_file: Path
    known_hosts: Path

    def url(self, root: Path) -> str:
        return f"sftp://{quote(self.user)}@{HOST}:{self.port}{quote(str(root))}"

    def location_toml(self, root: Path, name: str = "SHARED_DIR") -> str:
        """The table of ftran.toml that makes a folder of this machine a location on the server."""
        keys = {"url": self.url(root), "key_file": self.key_file, "known_hosts": self.known_hosts}
        lines = [f"{key} = {json.dumps(str(value), ensure_ascii=False)}\n" for key, value in keys.items()]
        return "".join([f"[locations.{name}]\n", *lines])

    def sftp_command(self) -> list[str]:
        """OpenSSH's own client, logged in, reading its commands from standard input."""
        options = {"IdentityFile": self.key_file, "UserKnownHostsFile": self.known_hosts}
        return [
            *(_openssh_program("sftp"), "-q", "-b", "-", "-F", os.devnull, "-P", str(self.port)),
            *(f'-o{key}="{str(path).replace("%", "%%")}"' for key, path in options.items()),
            *("-oIdentitiesOnly=yes", f"-oUser={self.user}", HOST),
        ]


@contextmanager
def running_sshd(folder: Path, sftp_options: str = "") -> Iterator[Sshd]:
    """Keeps its keys and log in `folder`. `sftp_options` are sftp-server's, such as -R for read-only."""
    folder = folder.resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    command = [
        _openssh_program("sshd"),
        "-i",
        "-f",
        str(folder / "sshd_config"),
        "-E",
        str(folder / "sshd.log"),
    ]
    host_key = make_ssh_key(folder / "host_key")
    make_ssh_key(folder / "id_ed25519")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)  # Root's sshd does not start without it.
    with _serving(command) as port:
        sshd = Sshd(pwd.getpwuid(os.geteuid()).pw_name, port, folder / "id_ed25519", folder / "known_hosts")
        sshd.known_hosts.write_text(f"[{HOST}]:{port} {host_key}\n")
        # PAM is slow to log in, but without it sshd refuses an account whose password is locked.
        for pam in ("no", "yes"):
            escaped = str(folder).replace("%", "%%")
            config = _SSHD_CONFIG.format(
                folder=folder, escaped_folder=escaped, pam=pam, sftp_options=sftp_options
            )
            (folder / "sshd_config").write_text(config)
            login = subprocess.run(sshd.sftp_command(), input="", capture_output=True, text=True, timeout=60)
            if login.returncode == 0:
                break
        else:
            raise FtranError(
                Code.SETUP_FAULT,
                f"The private SFTP server does not let {sshd.user} in: {login.stderr.strip()}",
                f"See {folder / 'sshd.log'}.",
            )
        yield sshd


def make_ssh_key(path: Path, passphrase: str = "", kind: str = "ed25519") -> str:
    """Write a new throwaway key pair, and return its public half."""
    path.unlink(missing_ok=True)
    options = ["-q", "-t", kind, "-a", "1", "-N", passphrase, "-C", "", "-f", str(path)]
    subprocess.run([_openssh_program("ssh-keygen"), *options], check=True, stdin=subprocess.DEVNULL)
    return path.with_name(f"{path.name}.pub").read_text().strip()


@contextmanager
def _serving(command: list[str]) -> Iterator[int]:
    """Start an sshd for each connection, as inetd does: the port is ours, and no daemon can outlive us."""
    sessions: list[subprocess.Popen[bytes]] = []
    stopping = threading.Event()

    def accept() -> None:
        while True:
            with listener.accept()[0] as client:
                if stopping.is_set():
                    return
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                sessions[:] = [session for session in sessions if session.poll() is None]
                ends = client.fileno()
                sessions.append(subprocess.Popen(command, stdin=ends, stdout=ends, stderr=subprocess.DEVNULL))

    with socket.create_server((HOST, 0)) as listener:
        acceptor = threading.Thread(target=accept, daemon=True)
        acceptor.start()
        try:
            yield listener.getsockname()[1]
        finally:
            stopping.set()
            with suppress(OSError):
                socket.create_connection(listener.getsockname()).close()
            acceptor.join()
            for session in sessions:
                session.terminate()
                session.wait()


def _openssh_program(name: str) -> str:
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin:/usr/local/sbin")
    if found is None:
        raise FtranError(Code.SETUP_FAULT, f"The program {name} is not installed.", _INSTALL_OPENSSH)
    return str(Path(found).absolute())


@dataclass(frozen=True)
class Keyring:
    """A throwaway GnuPG home with a key of its own, to play a sender or a receiver."""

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
            **_PGP_KEY_KIND,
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

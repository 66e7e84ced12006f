"""What a known_hosts file says of one server.

paramiko's own reader keeps one key of each kind, and fails on a marker or on a damaged line of any host.
"""

import fnmatch
import re
import shlex
from pathlib import Path

import paramiko

from ftran.errors import Code, FtranError
from ftran.locations.address import Address

_HASHED = re.compile(r"\|1\|[A-Za-z0-9+/]{27}=\|\S+")


class KnownHosts:
    def __init__(self, file: Path, address: Address) -> None:
        self._file, self._address = file, address
        lines = [words for line in _text(file).splitlines() if len(words := line.split()) >= 3]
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
        if _HASHED.fullmatch(hosts):
            return paramiko.HostKeys.hash_host(self._address.known_as, hosts) == hosts
        name = self._address.known_as
        # Only * and ? are wildcards: the brackets of [host]:port stand for themselves.
        patterns = hosts.lower().replace("[", "[[]").split(",")
        matching = [one for one in patterns if fnmatch.fnmatchcase(name, one.removeprefix("!"))]
        return bool(matching) and not hosts.startswith("#") and not any(one[0] == "!" for one in matching)


def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", errors="replace")
    except FileNotFoundError:
        return ""
    except OSError as error:
        message = f"Cannot read the known_hosts file {file}: {error.strerror}."
        raise FtranError(Code.INVALID_CONFIG, message, "Check its path and rights.") from None

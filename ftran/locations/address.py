"""The parts of an SFTP location's URL."""

import getpass
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from ftran.config.toml import Mistake

_FORM = "Write it as sftp://user@host:22/folder, or give a local folder."


@dataclass(frozen=True)
class Address:
    location: str
    user: str
    host: str
    port: int
    path: str
    """Absolute, or from the folder that the login starts in."""

    @classmethod
    def parse(cls, location: str, url: str) -> "Address":
        # No message quotes the URL: it may hold a password.
        key = f"locations.{location}.url"
        try:
            parts = urlsplit(url, allow_fragments=False)
            port = parts.port or 22
            (parts.hostname or "").encode("idna")
        except ValueError:
            raise Mistake(f"{key} has no valid host and port.", _FORM) from None
        if parts.password is not None:
            raise Mistake(f"{key} holds a password.", "Put it in a file, and name that in password_file.")
        if parts.scheme != "sftp" or not parts.hostname or parts.query:
            raise Mistake(f"{key} is not an SFTP address.", _FORM)
        path = unquote(parts.path)
        if path in ("", "/~") or path.startswith("/~/"):
            path = f".{path[2:]}"
        return cls(location, unquote(parts.username or "") or getpass.getuser(), parts.hostname, port, path)

    def __str__(self) -> str:
        return f"@{self.location} ({self.host}, port {self.port})"

    @property
    def known_as(self) -> str:
        """Its name in a known_hosts file."""
        return self.host if self.port == 22 else f"[{self.host}]:{self.port}"

"""Whom a mail server's or a webhook's certificate must come from."""

import ssl

from ftran.config.home import Home
from ftran.errors import Code, FtranError


def trusting(home: Home, ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file and home.path / ca_file)
    except OSError:
        raise FtranError(
            Code.INVALID_CONFIG, f"Cannot read {ca_file}.", "ca_file must hold certificates, as PEM."
        ) from None

"""What a file must prove, by the way in which it comes.

Checksums and encryption guard a file in a shared folder, so only dropped files need those. A signature proves
the sender, and is needed from everyone but a person at the host's own shell, who could edit `signed_by`.
"""

import msgspec

from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.intake.names import split_name


def handed_in(settings: Settings, request_type: RequestType, name: str) -> Settings:
    """For an upload, and a correction that is uploaded."""
    suffixes = request_type.file.suffixes
    parts = split_name(name, suffixes[0])
    has_extension = parts.extension in suffixes or (parts.pack == ".zip" and not parts.extension)
    if not name or not has_extension or (parts.pgp and not settings.encryption):
        kinds = " or ".join(suffix or "no extension" for suffix in suffixes)
        raise FtranError(
            Code.WRONG_EXTENSION,
            f"{request_type.code} does not take {name or 'a file without a name'}.",
            f"Save it with {kinds}.",
        )
    return _needing(settings, encryption=bool(parts.pgp or settings.signed_by))


def posted(settings: Settings, request_type: RequestType) -> Settings:
    if settings.signed_by:
        message = f"{request_type.code} takes only files that are signed."
        raise FtranError(Code.FORBIDDEN, message, "Upload or drop a signed file.")
    return _needing(settings, encryption=False)


def from_the_host(settings: Settings) -> Settings:
    return _needing(settings, encryption=False)


def _needing(settings: Settings, *, encryption: bool) -> Settings:
    return msgspec.structs.replace(settings, validate_checksum=False, encryption=encryption)

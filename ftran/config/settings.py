"""The master configuration, which a request type's [file] and then a feed may override."""

from typing import Annotated, Any

import msgspec

from ftran.config.toml import Model, convert, shaped

Positive = Annotated[int, msgspec.Meta(gt=0)]
Natural = Annotated[int, msgspec.Meta(ge=0)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=86_400)]
Fingerprint = Annotated[
    str,
    shaped(
        r"^(?: *[0-9A-Fa-f]){40}(?:(?: *[0-9A-Fa-f]){24})? *$",
        "the key's whole fingerprint, as `gpg --fingerprint` prints it",
    ),
]


class Settings(Model, frozen=True, kw_only=True):
    validate_checksum: bool = False
    encryption: bool = False
    gnupg_home: str = "keys/gnupg"
    passphrase_file: str | None = None
    signed_by: tuple[Fingerprint, ...] = ()
    audit_log: bool = False
    archive: bool = True
    archive_path: str = "@SHARED_DIR/archive"
    archive_error_path: str = "@SHARED_DIR/error"
    receipt_path: str = ""
    settle_seconds: Seconds = 5
    ready_suffix: str = ""
    max_file_bytes: Positive = 2**31
    unit_records: Positive = 50_000


SETTING_NAMES = Settings.__struct_fields__


def take_overrides(table: Any, where: str) -> dict[str, Any]:
    """Remove the [master] keys from another table, and return them checked."""
    if not isinstance(table, dict):
        return {}
    taken = {name: table.pop(name) for name in SETTING_NAMES if name in table}
    checked = convert(taken, Settings, where)
    return {name: getattr(checked, name) for name in taken}

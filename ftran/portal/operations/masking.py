"""What the portal hides from every role: the values of fields that are, or once were, `sensitive`."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from ftran.batch.engine import Engine
from ftran.config import toml
from ftran.config.request_type import RequestType
from ftran.config.type_source import TypeSource
from ftran.errors import FtranError
from ftran.portal.operations.statements import SQL

MASK = "\u2022" * 6
WITHHELD = "The cause is withheld, since it may quote sensitive values."


@dataclass(frozen=True)
class Secrets:
    types: list[RequestType]
    """Every version of a request type that has sensitive fields."""

    @classmethod
    def of(cls, engine: Engine) -> "Secrets":
        return cls([found for found in _candidates(engine) if found.has_sensitive_fields])

    def fields(self, request_type: str) -> set[str]:
        return {
            field.name
            for version in self.types
            if version.code == request_type
            for field in version.fields
            if field.sensitive
        }

    def hides_column(self, table: str | None, column: str) -> bool:
        """Whether a column of a tracked table may hold a sensitive field's values."""
        column = column.lower()
        for version in self.types:
            hidden = {name.lower() for name in self.fields(version.code)}
            fed_by = {
                field.lower()
                for service in version.services
                for name, field in service.columns.items()
                if name.lower() == column
            }
            if hidden & {column, *fed_by}:
                return True
            # A script can put a field anywhere, so only columns named as its other fields are shown.
            if _has_script_for(version, table) and column not in {f.name.lower() for f in version.fields}:
                return True
        return False

    def message(self, request_type: str, message: str | None, *, confidential: bool) -> str | None:
        """A file's message quotes nothing if the file was known to be confidential when it came."""
        return WITHHELD if message and not confidential and self.fields(request_type) else message


def masked(value: str | None) -> str | None:
    return None if value is None else MASK


def cause_in_words(cause: Mapping[str, str | None], hidden: set[str]) -> str:
    """Without its field. The words of a service or the database may quote any field."""
    value, detail = (None, None) if hidden else (cause.get("value"), cause.get("detail"))
    words = f"'{value}' {cause['message']}" if value is not None else str(cause["message"])
    return f"{words}: {detail}" if detail else words


def _has_script_for(version: RequestType, table: str | None) -> bool:
    name = re.escape((table or "").rpartition(".")[2].strip('"'))
    scripts = version.source.files.values()
    return bool(name) and any(re.search(rf"\b{name}\b", script, re.IGNORECASE) for script in scripts)


def _candidates(engine: Engine) -> Iterator[RequestType]:
    for code in engine.home.request_type_codes():
        # One that cannot be read now has its stored versions.
        with suppress(FtranError), toml.naming(code):
            if "sensitive" in toml.read_text(engine.home.path / "request_types" / f"{code}.toml"):
                yield engine.home.request_type(code)
    for code, text, files in engine.connection.execute(SQL["versions_with_secrets"]).fetchall():
        yield _built(code, text, tuple(files.items()))


@lru_cache(maxsize=256)
def _built(code: str, text: str, files: tuple[tuple[str, str], ...]) -> RequestType:
    return RequestType.build(TypeSource(code, text, dict(files)))

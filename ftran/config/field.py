"""A field of a record, and its rules."""

import re
from typing import Annotated, Any, Literal

import msgspec

from ftran.config.layout import Locator
from ftran.config.settings import Positive
from ftran.config.toml import Model, shaped

FieldType = Literal["text", "integer", "decimal", "date", "timestamp", "timestamptz", "boolean"]

PAYLOAD = "payload"


class Field(Model, frozen=True, kw_only=True):
    name: str
    description: str = ""
    """What it means, for those who fill in a template."""
    source: Locator | None = None
    type: FieldType = "text"
    required: bool = False
    required_with: str | tuple[str, ...] = ()
    pattern: str | None = None
    expects: str | None = None
    """What `pattern` allows, in words, for messages."""
    max_length: Positive | None = None
    scale: Annotated[int, msgspec.Meta(ge=0, le=38)] | None = None
    """The most decimal places that a value may need."""
    # These four hold any TOML scalar: text, a number, a date or a boolean.
    values: tuple[Any, ...] | None = None
    min: Any = None
    max: Any = None
    default: Any = None
    format: str | None = None
    implied_decimals: Annotated[int, msgspec.Meta(ge=0, le=18)] | None = None
    references: Annotated[str, shaped(r"^.+\..+$", "table.column")] | None = None
    expr: str | None = None
    sensitive: bool | None = None
    compare: bool = True
    """Off for what differs between two copies of one record, such as a row's number."""
    about: tuple[str, ...] = ()
    """The fields that, with the key, say which thing a script sets with this one."""

    @property
    def locator(self) -> Locator:
        return self.name if self.source is None else self.source

    @property
    def partners(self) -> tuple[str, ...]:
        """The fields that make this one required when they have a value."""
        return (self.required_with,) if isinstance(self.required_with, str) else self.required_with

    @property
    def referent(self) -> str:
        """What `references` asks for, in words: "a known country" for mdm.country.country_code."""
        table = str(self.references).split(".")[-2].strip('"')
        return f"a known {table.replace('_', ' ')}"

    @property
    def computed(self) -> bool:
        """Whether `expr` makes it from other fields alone, so that the file needs no place for it."""
        if self.expr is None or self.source is not None:
            return False
        return not self.expr_names(self.name)

    def expr_names(self, name: str) -> bool:
        return mentions(self.expr or "", name)


def mentions(sql: str, name: str) -> bool:
    """Outside its quoted texts."""
    return bool(re.search(rf"\b{re.escape(name)}\b", re.sub(r"'[^']*'", "", sql)))

"""A service of a request type."""

import re
from typing import Annotated, Literal

import msgspec

from ftran.config.settings import Positive
from ftran.config.toml import Model, shaped

Kind = Literal["insert", "update", "upsert", "delete", "sql", "python", "http"]
Function = Annotated[str, shaped(r"^[\w.]+:\w+$", "module:function")]

_WRITES = ("table", "match", "columns", "writes")
_HTTP = (
    "url",
    "template",
    "token_file",
    "token_env",
    "username",
    "ca_file",
    "use_proxy",
    "timeout_seconds",
    "attempts",
)

KEYS_OF_KIND: dict[Kind, tuple[str, ...]] = {
    "insert": (*_WRITES, "on_existing"),
    "update": (*_WRITES, "blank", "only_if_newer"),
    "upsert": (*_WRITES, "blank", "only_if_newer"),
    "delete": _WRITES,
    "sql": ("file", "handles_order", "undo", "writes", "tangled"),
    "python": ("function", "handles_order"),
    "http": _HTTP,
}
"""The keys that each kind takes, besides kind, when and entity. It must have the first."""


class Service(Model, frozen=True, kw_only=True):
    kind: Kind
    when: str | None = None
    entity: str | None = None

    table: str = ""
    match: tuple[str, ...] = ()
    columns: dict[str, str] = {}
    on_existing: Literal["error", "skip"] = "error"
    blank: Literal["keep", "clear"] = "keep"
    only_if_newer: str | None = None

    file: str = ""
    function: Function | None = None
    handles_order: bool = False
    undo: bool = True
    """Whether a script may have written something for the records that it fails."""
    writes: tuple[str, ...] | None = None
    """The only tables to which a script adds rows, or from which it removes them.

    For a built-in service, those to which a trigger sends a record's one row instead.
    """
    tangled: str | None = None
    """A query for the records of a serial type that depend on other keys. The rest run on many threads."""

    url: Annotated[str, shaped(r"^https?://", "an address that begins with https:// or http://")] | None = (
        None
    )
    template: str | None = None
    token_file: str | None = None
    token_env: str | None = None
    username: str | None = None
    ca_file: str | None = None
    use_proxy: bool = False
    timeout_seconds: Annotated[float, msgspec.Meta(gt=0)] = 30
    attempts: Positive = 4

    @property
    def built_in(self) -> bool:
        return self.kind in ("insert", "update", "upsert", "delete")

    @property
    def label(self) -> str:
        """How messages and service logs name it. A URL may hold a secret before its host or in its query."""
        url = re.sub(r"(?<=//)[^/]*@|\?.*", "", self.url or "")
        target = self.table or self.file or self.function or url
        return f"{self.kind} {target}"

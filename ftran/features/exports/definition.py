"""An export as it is configured: its layout, its query, and the names of its files."""

from datetime import datetime
from pathlib import Path

from msgspec import Struct

from ftran.config import toml
from ftran.config.home import Home
from ftran.config.request_type import RequestType, TypeSource
from ftran.config.settings import Export
from ftran.engine.context import Engine
from ftran.engine.type_check import checked
from ftran.errors import Code, FtranError
from ftran.formats.composing import require_writable_layout
from ftran.intake.names import split_name
from ftran.intake.pickup import Wanted
from ftran.secrecy import source_text
from ftran.store.files import File
from ftran.wording import printable

_MAX_STEM_BYTES = 150


class Definition(Struct, frozen=True):
    """All that makes a file. The journal keeps it, so that a recovery makes the same one."""

    name: str
    settings: Export
    layout_source: TypeSource
    query: str

    @classmethod
    def of(cls, home: Home, name: str) -> "Definition":
        settings = home.export(name)
        with toml.naming("ftran.toml"):
            query = toml.read_text(_query_path(home, settings.query))
        if settings.after:
            _require_no_stored_causes(settings.query, query)
            _require_no_unasked_plain_text(home, name, settings.after)
        return cls(name, settings, home.request_type(settings.layout).source, query)

    def layout(self, file_name: str) -> RequestType:
        layout = checked(RequestType.stored(self.layout_source), {}).for_file(file_name)
        with toml.naming(f"{layout.file_name}, as the layout of {self.name}"):
            require_writable_layout(layout)
        return layout

    def file_name(self, sequence: int, made_at: datetime, answered: File | None) -> str:
        stem = printable(split_name(answered.plain_name).stem) if answered else ""
        # Its sender chose it.
        stem = (
            stem.replace("/", "_")
            .replace("\\", "_")
            .lstrip(".")
            .encode()[:_MAX_STEM_BYTES]
            .decode(errors="ignore")
        )
        moment = made_at.astimezone(self.settings.zone)
        return self.settings.name_for(sequence, moment, stem or "file", answered.file_id if answered else 0)


def require_not_taken_back(engine: Engine, definition: Definition, file_name: str) -> None:
    """Raise if a feed would take the file before the partner does. It connects to no server."""
    home, place = engine.home, engine.locations.place(definition.settings.path)
    for name, feed in home.feeds.items():
        try:
            if engine.locations.place(feed.path) != place:
                continue
            request_type = home.request_type(feed.request_type)
            wanted = Wanted.of(feed.file_name, request_type, home.settings(request_type, name))
        except FtranError:
            continue  # A feed's mistake is for its own run to report.
        if wanted.fits(file_name):
            raise FtranError(
                Code.INVALID_CONFIG,
                f"The feed {name} would take {file_name}, which {definition.name} puts in its folder.",
                "Give the export a folder of its own, or the feed a file_name that this name does not match.",
            )


def _require_no_stored_causes(name: str, query: str) -> None:
    words = source_text.of_sql(query).words
    if "file_request_detail" in words and words & {"error_message", "errors"}:
        raise FtranError(
            Code.INVALID_CONFIG,
            f"{name} reads file_request_detail, whose causes may quote secrets and other senders' rows.",
            "Take them from the view ftran.file_request_record, which shows an export only what may be sent.",
        )


def _require_no_unasked_plain_text(home: Home, name: str, feed: str) -> None:
    export = home.export(name)
    if export.encrypt_to or export.plain_text:
        return
    if home.settings(home.request_type(home.feed(feed).request_type), feed).encryption:
        raise FtranError(
            Code.INVALID_CONFIG,
            f"The files of {feed} come encrypted, but exports.{name} would answer them in plain text.",
            "Add encrypt_to. If its query gives nothing confidential, set plain_text = true instead.",
        )


def _query_path(home: Home, name: str) -> Path:
    beside_types, in_home = home.path / "request_types" / name, home.path / name
    return in_home if in_home.is_file() and not beside_types.exists() else beside_types

"""The home: a folder with ftran.toml, request_types/ and var/."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ftran.config import toml
from ftran.config.request_type import RequestType, TypeSource
from ftran.config.settings import SETTING_NAMES, Export, Feed, Origin, Sections, Settings, take_overrides
from ftran.config.toml import Mistake, Model
from ftran.errors import Code, FtranError

_SFTP_KEYS = ("key_file", "key_passphrase_file", "password_file", "max_requests")
_S3_KEYS = (
    "endpoint",
    "region",
    "profile",
    "access_key_id",
    "secret_access_key_file",
    "ca_file",
    "use_proxy",
)


class DatabaseSettings(Model, frozen=True, kw_only=True):
    url: str | None = None


class LocationConfig(Model, frozen=True, kw_only=True):
    url: str
    key_file: str | None = None
    key_passphrase_file: str | None = None
    password_file: str | None = None
    known_hosts: str = "keys/known_hosts"
    timeout_seconds: Annotated[float, msgspec.Meta(gt=0)] = 30
    max_requests: Annotated[int, msgspec.Meta(gt=0)] | None = None
    trust_times: bool = True
    read_only: bool = False
    endpoint: Origin | None = None
    region: Annotated[str, toml.shaped(r"^[A-Za-z0-9-]+\Z", "a region, such as eu-west-2")] | None = None
    profile: str | None = None
    access_key_id: str | None = None
    secret_access_key_file: str | None = None
    ca_file: str | None = None
    use_proxy: bool = False

    @property
    def is_s3(self) -> bool:
        return self.url.startswith("s3://")

    def check(self, key: str) -> None:
        for name in _SFTP_KEYS if self.is_s3 else _S3_KEYS:
            if getattr(self, name):
                kind = "sftp" if self.is_s3 else "s3"
                raise Mistake(f"{key}.{name} is only for a url that begins with {kind}://.", "Take it out.")
        if bool(self.access_key_id) != bool(self.secret_access_key_file):
            message = f"{key} has only one of access_key_id and secret_access_key_file."
            raise Mistake(message, "Give both, or neither.")


class _Written(Sections, frozen=True, kw_only=True):
    database: DatabaseSettings = DatabaseSettings()
    locations: dict[str, LocationConfig] = {}
    feeds: dict[str, Any] = {}


class Home(Sections, frozen=True, kw_only=True):
    path: Path
    database_url: str | None
    locations: dict[str, LocationConfig]
    feeds: dict[str, Feed]
    feed_overrides: dict[str, dict[str, Any]]

    @classmethod
    def load(cls, folder: Path) -> "Home":
        path = folder.resolve()
        if not (path / "ftran.toml").is_file():
            raise FtranError(
                Code.INVALID_CONFIG,
                f"{path} is not an ftran home: it has no ftran.toml.",
                "Name the home with --home or FTRAN_HOME, or make one with `ftran init`.",
            )
        with toml.naming("ftran.toml"):
            written = toml.load(path / "ftran.toml", _Written)
            overrides = {name: take_overrides(feed, f"feeds.{name}") for name, feed in written.feeds.items()}
            feeds = {
                name: toml.convert(feed, Feed, f"feeds.{name}", also=SETTING_NAMES)
                for name, feed in written.feeds.items()
            }
            for name, feed in feeds.items():
                feed.check(f"feeds.{name}")
            for name, location in written.locations.items():
                location.check(f"locations.{name}")
            for name, export in written.exports.items():
                export.check(name, feeds)
            written.alerts.require_server(written.mail)
            if "INSTALL_DIR" in written.locations:
                raise Mistake("locations.INSTALL_DIR is always the home.", "Give the location another name.")
        locations = {
            "SHARED_DIR": LocationConfig(url="shared"),
            "INSTALL_DIR": LocationConfig(url=str(path)),
            **written.locations,
        }
        url = os.environ.get("FTRAN_DATABASE_URL") or written.database.url
        sections = {name: getattr(written, name) for name in Sections.__struct_fields__}
        return cls(
            path=path,
            database_url=url,
            locations=locations,
            feeds=feeds,
            feed_overrides=overrides,
            **sections,
        )

    def var(self) -> Path:
        """The folder for private state, made on first use."""
        return self.make_private(self.path / "var")

    def make_private(self, folder: Path) -> Path:
        if not folder.is_dir():
            folder.mkdir(mode=0o700, exist_ok=True)
            if os.geteuid() == 0:
                # Otherwise one run as root would lock the home's owner out.
                os.chown(folder, self.path.stat().st_uid, self.path.stat().st_gid)
        return folder

    def secret(self, file: str) -> str:
        """The password, passphrase or token in a file, without its line end."""
        with toml.naming(file):
            return re.sub(r"\r?\n\Z", "", toml.read_text(self.path / file))

    def request_type_codes(self) -> list[str]:
        return sorted(file.stem for file in (self.path / "request_types").glob("[!.]*.toml"))

    def request_type(self, code: str) -> RequestType:
        codes = self.request_type_codes()
        if code not in codes:
            raise FtranError(
                Code.UNKNOWN_REQUEST_TYPE,
                f"There is no request type {code} in {self.path / 'request_types'}.",
                toml.nearest(code, codes),
            )
        source = TypeSource.read(self.path / "request_types" / f"{code}.toml")
        return _built(code, source.toml, tuple(source.files.items()))

    def feed(self, name: str) -> Feed:
        if name not in self.feeds:
            raise FtranError(
                Code.UNKNOWN_FEED, f"ftran.toml has no feed {name}.", toml.nearest(name, self.feeds)
            )
        return self.feeds[name]

    def export(self, name: str) -> Export:
        if name not in self.exports:
            hint = toml.nearest(name, self.exports)
            raise FtranError(Code.UNKNOWN_EXPORT, f"ftran.toml has no export {name}.", hint)
        return self.exports[name]

    def holds_late_files(self, request_type: RequestType, feed: str | None) -> bool:
        named = self.feeds.get(feed or "")
        return named is not None and (named.late_files or request_type.late_files) == "hold"

    def settings(self, request_type: RequestType, feed: str | None = None) -> Settings:
        overrides = request_type.overrides | self.feed_overrides.get(feed or "", {})
        settings = msgspec.structs.replace(self.master, **overrides)
        if settings.signed_by and not settings.encryption:
            raise FtranError(
                Code.INVALID_CONFIG,
                f"signed_by is set for {feed or request_type.code}, but encryption is off, "
                "so no signature would be checked.",
                "Set encryption = true, or signed_by = [] beside encryption = false.",
            )
        return settings


@lru_cache(maxsize=256)
def _built(code: str, text: str, files: tuple[tuple[str, str], ...]) -> RequestType:
    """It is asked for several times for each file. By its text, so that an edit is seen at once."""
    return RequestType.build(TypeSource(code, text, dict(files)))

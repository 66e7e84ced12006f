"""The home: a folder with ftran.toml, request_types/ and var/."""

import os
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ftran.config import toml
from ftran.config.environment import Expansion, Variable, require_one_source
from ftran.config.request_type import RequestType, TypeSource
from ftran.config.settings import SETTING_NAMES, Export, Feed, Origin, Sections, Settings, take_overrides
from ftran.config.toml import Mistake, Model
from ftran.errors import NO_ROOM, Code, FtranError

_SFTP_KEYS = (
    "key_file",
    "key_passphrase_file",
    "password_file",
    "max_requests",
    "key_env",
    "key_passphrase_env",
    "password_env",
)
_S3_KEYS = (
    "endpoint",
    "region",
    "profile",
    "access_key_id",
    "secret_access_key_file",
    "secret_access_key_env",
    "ca_file",
    "use_proxy",
)


class DatabaseSettings(Model, frozen=True, kw_only=True):
    """Where ftran keeps its own schema, `ftran`. It must be the database that holds your tables."""

    url: str | None = None
    """A libpq URL of PostgreSQL 14 or later, with UTF8 encoding, reached directly or through a pooler in
    session mode. Without one, ftran runs an embedded server in `var/`."""


class LocationConfig(Model, frozen=True, kw_only=True):
    """A local folder, SFTP server or S3 bucket, which paths refer to as `@NAME/folder`.

    `@INSTALL_DIR` is always the home, and `@SHARED_DIR` is the home's `shared/` unless you define it.
    """

    url: Annotated[str, msgspec.Meta(min_length=1)]
    """A local folder, `sftp://user@host:port/path` or `s3://bucket/prefix`. An SFTP path such as `/~/drop`
    starts in the login's own folder. A password in the URL is refused."""
    key_file: str | None = None
    """The Ed25519, ECDSA or RSA private key for SFTP."""
    key_env: Variable | None = None
    """Replaces `key_file`."""
    key_passphrase_file: str | None = None
    """A file with the private key's passphrase."""
    key_passphrase_env: Variable | None = None
    """Replaces `key_passphrase_file`."""
    password_file: str | None = None
    """A file with the SFTP password. If there is also a key, it is tried first, and the server may require
    both."""
    password_env: Variable | None = None
    """Replaces `password_file`."""
    known_hosts: str = "keys/known_hosts"
    """The trusted SFTP host keys, as `ssh-keyscan` prints them. Hashed names, wildcards and `@revoked` work,
    but `@cert-authority` does not."""
    timeout_seconds: Annotated[float, msgspec.Meta(gt=0)] = 30
    """How long to wait for each response from the server."""
    max_requests: Annotated[int, msgspec.Meta(gt=0)] | None = None
    """The most SFTP requests in flight. Try 1 if the server hangs or disconnects during large downloads."""
    trust_times: bool = True
    """Turn this off if the SFTP server reports unreliable modification times. ftran then compares sizes and
    hashes."""
    read_only: bool = False
    """Never write here. Files are copied to the archive, which must be in another location, and skipped while
    they stay unchanged."""
    endpoint: Origin | None = None
    """The S3 server if it is not AWS, such as `"https://minio.example.com:9000"`."""
    region: Annotated[str, toml.shaped(r"^[A-Za-z0-9-]+\Z", "a region, such as eu-west-2")] | None = None
    """The S3 bucket's region. By default it is found as AWS's tools find it."""
    profile: str | None = None
    """An S3 profile in `~/.aws/`."""
    access_key_id: str | None = None
    """An S3 access key for this location. By default, credentials come from the `AWS_` variables, a profile
    or the machine's role."""
    secret_access_key_file: str | None = None
    """A file with the secret for `access_key_id`."""
    secret_access_key_env: Variable | None = None
    """Replaces `secret_access_key_file`."""
    ca_file: str | None = None
    """The CA certificates to trust for S3, as PEM."""
    use_proxy: bool = False
    """Reach S3 through the environment's proxy."""

    @property
    def is_s3(self) -> bool:
        return self.url.startswith("s3://")

    def check(self, key: str) -> None:
        for name in _SFTP_KEYS if self.is_s3 else _S3_KEYS:
            if getattr(self, name):
                kind = "sftp" if self.is_s3 else "s3"
                raise Mistake(f"{key}.{name} is only for a url that begins with {kind}://.", "Take it out.")
        require_one_source(self, key, "key", "key_passphrase", "password", "secret_access_key")
        if bool(self.access_key_id) != bool(self.secret_access_key_file or self.secret_access_key_env):
            message = f"{key} has only one of access_key_id and secret_access_key_file."
            raise Mistake(message, "Give both, or neither.")


class WrittenSections(Sections, frozen=True, kw_only=True):
    database: DatabaseSettings = DatabaseSettings()
    locations: dict[str, LocationConfig] = {}
    feeds: dict[str, Any] = {}


class Home(Sections, frozen=True, kw_only=True):
    path: Path
    database_url: str | None
    locations: dict[str, LocationConfig]
    feeds: dict[str, Feed]
    feed_overrides: dict[str, dict[str, Any]]
    files_as_written: dict[str, str] = {}
    moved_var: Path | None = None
    is_scratch: bool = False
    """It is a test case's, so an http service posts nothing."""

    @classmethod
    def load(cls, folder: Path, select: Callable[[dict[str, Any]], dict[str, Any]] = dict) -> "Home":
        """`select` leaves out the parts of ftran.toml that are not needed, and so their variables."""
        path = folder.resolve()
        if not (path / "ftran.toml").is_file():
            raise FtranError(
                Code.INVALID_CONFIG,
                f"{path} is not an ftran home: it has no ftran.toml.",
                "Name the home with --home or FTRAN_HOME, or make one with `ftran init`.",
            )
        with toml.naming("ftran.toml"):
            data = select(toml.parse(toml.read_text(path / "ftran.toml")))
            given_url = os.environ.get("FTRAN_DATABASE_URL")
            if (
                given_url
                and isinstance(table := data.get("database"), dict)
                and "${" in str(table.get("url"))
            ):
                del table["url"]
            expansion = Expansion(data)
        with toml.naming("ftran.toml"), expansion.hiding_values():
            written = toml.convert(expansion.data, WrittenSections)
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
            for name, subscriber in written.subscribers.items():
                subscriber.check(f"subscribers.{name}")
            require_one_source(written.master, "master", "passphrase")
            written.alerts.require_server(written.mail)
            if "INSTALL_DIR" in written.locations:
                raise Mistake("locations.INSTALL_DIR is always the home.", "Give the location another name.")
        locations = {
            "SHARED_DIR": LocationConfig(url="shared"),
            "INSTALL_DIR": LocationConfig(url=str(path)),
            **written.locations,
        }
        sections = {name: getattr(written, name) for name in Sections.__struct_fields__}
        return cls(
            path=path,
            database_url=given_url or written.database.url or None,
            locations=locations,
            feeds=feeds,
            feed_overrides=overrides,
            files_as_written=expansion.files,
            moved_var=(path / moved).resolve() if (moved := os.environ.get("FTRAN_VAR")) else None,
            **sections,
        )

    @property
    def var_path(self) -> Path:
        return self.moved_var or self.path / "var"

    def var(self) -> Path:
        """The folder for private state, made on first use."""
        try:
            return self.make_private(self.var_path)
        except OSError as error:
            if error.errno in NO_ROOM:
                raise
            message = f"Cannot make {self.var_path}, for ftran's private state: {error.strerror}."
            hint = "Let ftran's user write there, or name a folder on a lasting disk in FTRAN_VAR."
            raise FtranError(Code.SETUP_FAULT, message, hint) from None

    def make_private(self, folder: Path) -> Path:
        if not folder.is_dir():
            folder.mkdir(mode=0o700, exist_ok=True)
            if os.geteuid() == 0:
                # Otherwise one run as root would lock the home's owner out.
                os.chown(folder, self.path.stat().st_uid, self.path.stat().st_gid)
        return folder

    def secret(self, file: str | None, variable: str | None = None) -> str:
        """The password, passphrase or token in either, without its line end. With neither, it is empty."""
        text = ""
        if variable and not (text := os.environ.get(variable, "")):
            message = f"The environment has no value for {variable}, which should hold a secret."
            raise FtranError(Code.INVALID_CONFIG, message, "Set it for ftran's process.")
        if file:
            with toml.naming(self.as_written(file)):
                text = self._read_secret(file)
        return re.sub(r"\r?\n\Z", "", text)

    def as_written(self, file: str) -> str:
        """The name of a secret's file, for a message."""
        return self.files_as_written.get(file, file)

    def _read_secret(self, file: str) -> str:
        try:
            return toml.read_text(self.path / file)
        except Mistake:
            if file not in self.files_as_written:
                raise
            hint = "If the variable holds the secret itself, give its name under the key that ends in _env."
            raise Mistake("it names no file that can be read as UTF-8.", hint) from None

    def request_type_codes(self) -> list[str]:
        try:
            # It is asked several times for each file, and `glob` makes a Path of every name.
            names = os.listdir(f"{self.path}/request_types")  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return []
        return sorted(
            name.removesuffix(".toml") for name in names if name.endswith(".toml") and name[0] != "."
        )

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
        return ((named and named.late_files) or request_type.late_files) == "hold"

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

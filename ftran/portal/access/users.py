"""A user, and what their role and limits allow.

One function both fetches a thing and checks the right to it. To an outsider, the thing does not exist.
"""

from dataclasses import dataclass, replace
from typing import Literal, get_args

from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.engine.context import Engine
from ftran.engine.state import RETRIED
from ftran.errors import Code, FtranError
from ftran.features.corrections import fixes
from ftran.features.history import mappings
from ftran.secrecy.causes import Audience
from ftran.store import files
from ftran.store.files import File
from ftran.wording import storable

Role = Literal["viewer", "uploader", "operator"]
ROLES: tuple[Role, ...] = get_args(Role)
"""Each may do all that those before it may."""


@dataclass(frozen=True)
class User:
    name: str
    email: str | None
    role: Role
    request_types: list[str] | None = None
    """None: all of them."""
    entities: list[str] | None = None
    """Those whose history the user may see. None: all for a user of all request types, else none."""
    is_on_page: bool = False
    """If not, a program asks, through the API."""
    in_plain_words: bool = False
    """Whether errors are worded for a sender: on pages, for anyone but an operator."""

    @property
    def as_sender(self) -> "User":
        """Where rows are sent or fixed, an operator needs a sender's words too. A job's page has the rest."""
        return replace(self, in_plain_words=True)

    def has_role(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def require(self, role: Role) -> None:
        if not self.has_role(role):
            raise FtranError(
                Code.FORBIDDEN,
                f"That needs the role {role}, and {self.name} has the role {self.role}.",
                "Ask whoever runs ftran for it.",
            )

    def may_use(self, request_type: str | None) -> bool:
        """What belongs to no request type (None), such as some deliveries, is for users of all of them."""
        return self.request_types is None or request_type in self.request_types

    @property
    def may_erase(self) -> bool:
        """An erasure reaches the records of every request type."""
        return self.has_role("operator") and self.request_types is None

    def may_see_entity(self, entity: str) -> bool:
        """An entity's history holds what any request type wrote, so a limited user must be given it."""
        return self.request_types is None if self.entities is None else entity in self.entities


def file_for(engine: Engine, user: User, file_id: int, role: Role = "viewer") -> File:
    file = files.find(engine.connection, file_id) if 0 < file_id < 2**63 else None
    if file is None or not user.may_use(file.request_type):
        raise FtranError(Code.UNKNOWN_FILE, f"There is no file {file_id}.", "Look for it among the files.")
    user.require(role)
    return file


def request_type_codes(home: Home, user: User) -> list[str]:
    """Not those that stage an old system's history, whose records name any author and date."""
    codes = filter(user.may_use, home.request_type_codes())
    return [code for code in codes if not mappings.is_staging_type(home, code)]


def types_among(user: User, chosen: str | None) -> list[str] | None:
    """The request types that a filter leaves to the user. None: all."""
    code = storable(chosen or "").strip()
    return [code] * user.may_use(code) if code else user.request_types


def request_type_for(home: Home, user: User, code: str, role: Role = "viewer") -> RequestType:
    if code not in request_type_codes(home, user):
        raise FtranError(
            Code.UNKNOWN_REQUEST_TYPE, "There is no such request type.", "Choose one of those listed for you."
        )
    user.require(role)
    return home.request_type(code)


def file_to_correct(engine: Engine, user: User, file_id: int) -> File:
    """A correction brings new records, so it needs a request type that the user may hand files to."""
    file = file_for(engine, user, file_id, "operator")
    if mappings.is_staging_toml(files.request_type(engine.connection, file).source.toml):
        message = f"{file} is an export of old history, which the portal does not take."
        raise FtranError(Code.FORBIDDEN, message, "Have whoever runs ftran use `ftran correct`.")
    return file


def may_fix(engine: Engine, user: User, file: File) -> bool:
    """Whether this user may fix this file's rows on the page, should it have any."""
    if not (user.has_role("uploader") and file.state in RETRIED and file.layout) or file.purged_at:
        return False
    request_type = files.request_type(engine.connection, file)
    try:
        current = engine.home.request_type(file.request_type)
    except FtranError:
        return False
    return (
        fixes.can_be_fixed(request_type, file)
        and (user.has_role("operator") or not file.feed_values)
        and not mappings.is_staging_toml(request_type.source.toml)
        # A signature proves the sender, and a page cannot give one.
        and not any(engine.home.settings(current, feed).signed_by for feed in (None, file.feed_name))
    )


def audience_of(home: Home, user: User) -> Audience:
    """A row holds what any request type wrote, so the rule for rows is that of entity history."""
    if user.request_types is None and user.entities is None:
        return Audience(None)
    entities = (home.entities[name] for name in entity_names(home, user))
    return Audience(
        user.request_types, {one.table for entity in entities for one in entity.sections.values()}
    )


def entity_names(home: Home, user: User) -> list[str]:
    return [name for name in home.entities if user.may_see_entity(name)]


def entity_for(home: Home, user: User, name: str) -> str:
    if name not in entity_names(home, user):
        raise FtranError(
            Code.UNKNOWN_ENTITY, "There is no such entity.", "Choose one of those listed for you."
        )
    return name

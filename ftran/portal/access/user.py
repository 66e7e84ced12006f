"""A user, and what their role and limits allow."""

from dataclasses import dataclass
from typing import Literal, get_args

from ftran.errors import Code, FtranError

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

    def may_see_entity(self, entity: str) -> bool:
        """An entity's history holds what any request type wrote, so a limited user must be given it."""
        return self.request_types is None if self.entities is None else entity in self.entities

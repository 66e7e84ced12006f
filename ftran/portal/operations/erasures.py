"""Erasing an entity: its plan, and the deed."""

from collections.abc import Collection
from dataclasses import replace

from ftran.engine.context import Engine
from ftran.errors import Code, FtranError
from ftran.features.erase import erase
from ftran.features.erase.erase import Erasure
from ftran.features.erase.naming import IN_TEXT, UNREAD
from ftran.portal.access import actions, users
from ftran.portal.access.users import User
from ftran.portal.operations.masking import Masking

_WAIT_SECONDS = 30


def plan(user: User, engine: Engine, entity: str, code: str, fields: Collection[str] = ()) -> Erasure:
    masking = Masking(user, engine)
    return _shown(
        engine, masking, erase.plan(engine, _allowed(user, engine, masking, entity, fields), code, fields)
    )


def carry_out(
    user: User, engine: Engine, entity: str, code: str, ticket: str, fields: Collection[str], fingerprint: str
) -> Erasure:
    """`fingerprint` is that of the plan which the user has seen."""
    masking = Masking(user, engine)
    entity = _allowed(user, engine, masking, entity, fields)
    actions.note(ticket=ticket)
    done = erase.erase(engine, entity, code, ticket, fields, agreed=fingerprint, wait_seconds=_WAIT_SECONDS)
    return _shown(engine, masking, done)


def _allowed(user: User, engine: Engine, masking: Masking, entity: str, fields: Collection[str]) -> str:
    entity = users.entity_for(engine.home, user, entity)
    user.require("operator")
    if not user.may_erase:
        message = f"An erasure reaches every request type, and {user.name} has only some."
        raise FtranError(Code.FORBIDDEN, message, "Ask an operator who has them all.")
    named = (one.removesuffix(IN_TEXT).rpartition(".") for one in fields)
    # A plan's figures would tell whether a sensitive field has the value.
    if masking.secrecy.hides_code(entity) or any(_is_hidden(engine, masking, *one) for one in named):
        message = "That would search a sensitive field, which the portal never does."
        raise FtranError(Code.FORBIDDEN, message, "Ask whoever runs ftran to erase it.")
    return entity


def _is_hidden(engine: Engine, masking: Masking, before: str, _: str, name: str) -> bool:
    """The name may begin with a request type, or with a kind of child, or both."""
    every = (field for code in engine.home.request_type_codes() for field in masking.fields(code))
    of_type = masking.fields(before) if before in engine.home.request_type_codes() else every
    is_column = bool(before) and masking.secrecy.hides(before, name)
    return is_column or any(name in (UNREAD, field.rpartition(".")[2]) for field in of_type)


def _shown(engine: Engine, masking: Masking, found: Erasure) -> Erasure:
    """Nothing tells whether a sensitive value has the code, so beside any it is never called complete."""
    unsearched = [code for code in engine.home.request_type_codes() if masking.fields(code)]
    return replace(
        found,
        other_fields=[one for one in found.other_fields if not masking.fields(one.request_type)],
        other_columns=[one for one in found.other_columns if not masking.hides(one.table, one.column)],
        elsewhere={} if masking.secrecy.has_sensitive else found.elsewhere,
        unsearched=unsearched,
        complete=found.complete and not masking.secrecy.has_sensitive,
    )

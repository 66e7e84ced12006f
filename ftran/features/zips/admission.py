"""Accepts a zip's members, and says how they and the zip are known when they come again."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import msgspec

from ftran.config import toml
from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.config.toml import Mistake
from ftran.config.type_spec import SEQUENCE
from ftran.engine.context import Engine
from ftran.engine.type_check import checked
from ftran.features.corrections.origin import name_values_of
from ftran.features.duplicates.files import original
from ftran.formats.reading import as_sequence
from ftran.intake import members
from ftran.intake.arrival import Arrival
from ftran.store import files
from ftran.store.database import Connection
from ftran.store.files import File


def member_types(
    home: Home, zip_type: RequestType, feed_name: str | None, feed_values: dict[str, str]
) -> dict[str, RequestType]:
    """By their codes. Raises for one that cannot be in this zip."""
    types, codes = {}, home.request_type_codes()
    for code in (member.request_type for member in zip_type.members):
        with toml.naming(zip_type.file_name):
            if code not in codes:
                raise Mistake(f"members names {code}, which is no request type.", toml.nearest(code, codes))
        types[code] = checked(home.request_type(code), feed_values)
        with toml.naming(zip_type.file_name):
            _check(home, zip_type, types[code], feed_name)
    return types


def _check(home: Home, zip_type: RequestType, member: RequestType, feed_name: str | None) -> None:
    if member.members:
        raise Mistake(f"its member {member.code} has members too.", "List those in this type instead.")
    if zip_type.atomic and (member.posts or not member.process):
        raise Mistake(
            f"it is atomic, but its member {member.code} {'posts' if member.posts else 'is upload only'}.",
            "Only what is applied in one transaction can be all or none. Take `atomic` out.",
        )
    signers, of_zip = ({*home.settings(one, feed_name).signed_by} for one in (member, zip_type))
    if signers and not (of_zip and of_zip <= signers):
        raise Mistake(
            f"its member {member.code} takes only signed files, and the zip does not ask for those keys.",
            "Give this type the same signed_by.",
        )


@dataclass(frozen=True)
class Zip:
    engine: Engine
    request_type: RequestType
    facts: dict[str, Any]
    """The columns of its row."""
    accept_member: Callable[[Arrival, RequestType, dict[str, Any] | None], File]

    def accept_members(
        self, stream: BinaryIO, settings: Settings, before: Sequence[dict[str, Any]]
    ) -> dict[str, Any]:
        """Call it in the transaction that makes the zip's row. Returns more columns of that.

        A replay gives each member's columns as they were `before`.
        """
        connection, facts = self.engine.connection, self.facts
        named = name_values_of(connection, self.request_type, facts)
        with members.opened(facts["file_name"], stream, settings) as found:
            kept = [self.accept_member(*one) for one in self._paired(found, before)]
        sequences = (as_sequence(named.get(SEQUENCE)), *(member.sequence for member in kept))
        sequence = next(filter(None, sequences), None)
        # So that a member which sets values is known to be late.
        for member in (one for one in kept if sequence and not one.sequence):
            files.update(connection, member.file_id, sequence=sequence)
        digest = _records_sha256(connection, kept)
        return {"member_count": len(kept), "layout": {}, "sequence": sequence, "records_sha256": digest}

    def _paired(
        self, found: list[Arrival], before: Sequence[dict[str, Any]]
    ) -> list[tuple[Arrival, RequestType, dict[str, Any] | None]]:
        if before:
            by_name, connection = {one.name: one for one in found}, self.engine.connection
            return [
                (by_name[one["file_name"]], files.stored_type(connection, one["version"]), one)
                for one in before
            ]
        facts = self.facts
        types = member_types(self.engine.home, self.request_type, facts["feed_name"], facts["feed_values"])
        return [(*one, None) for one in members.in_order(found, self.request_type, types)]


def compared_as_member(connection: Connection, home: Home, file: File, typed: RequestType) -> RequestType:
    """With only the `duplicate_file_by` for which a whole zip is refused.

    Members have the same names each day, and one may well be unchanged beside others that are new. Where its
    records could be applied twice, it is held as an overlap.
    """
    by_content = msgspec.structs.replace(typed, duplicate_file_by=("content",))
    is_refused = False
    if not (typed.sets or typed.record_id) and (found := original(connection, file, by_content)):
        feed = home.feeds.get(file.feed_name or "")
        is_refused = bool(found[0].purged_at) or ((feed and feed.overlap) or typed.overlap) == "allow"
    kept = ("sequence", "content") if is_refused else ("sequence",)
    by = tuple(one for one in typed.duplicate_file_by if one in kept)
    return msgspec.structs.replace(typed, duplicate_file_by=by)


def _records_sha256(connection: Connection, kept: list[File]) -> str | None:
    """Of a zip: the same records are a duplicate however they were packed."""
    if not any(member.total for member in kept):
        return None
    parts = []
    for member in kept:
        heading = files.request_type(connection, member).heading_fields
        stated = [member.constants.get(field.name) for field in heading]
        parts.append([member.request_type, member.records_sha256, member.sequence, stated])
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()

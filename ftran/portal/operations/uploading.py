"""Handing a file in."""

from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from ftran.batch.engine import Engine
from ftran.batch.uploading import uploads
from ftran.config.template_columns import column_name, has_template
from ftran.errors import FtranError
from ftran.portal.access import actions, rights
from ftran.portal.access.user import User
from ftran.portal.operations import files
from ftran.portal.operations.files import FileReport
from ftran.reports import field_words


@dataclass(frozen=True)
class Kind:
    code: str
    description: str
    has_template: bool
    suffixes: list[str]
    required_columns: list[str]


def kinds(user: User, engine: Engine) -> list[Kind]:
    """The user's request types, those with a template first."""
    found = []
    for code in rights.request_type_codes(engine.home, user):
        # A mistake in one is for `ftran check` to report.
        with suppress(FtranError):
            one = engine.home.request_type(code)
            required = [column_name(field) for field in one.located_fields if field_words.is_required(field)]
            found.append(Kind(code, one.description, has_template(one), list(one.file.suffixes), required))
    return sorted(found, key=lambda kind: (not kind.has_template, kind.code.lower()))


def upload(
    user: User, engine: Engine, request_type: str, stream: BinaryIO, name: str, ticket: str | None
) -> FileReport:
    """The file is checked and kept, and runs later. One that is refused is kept too, as FAILED."""
    code = rights.request_type_for(engine.home, user, request_type, "uploader").code
    email = user.email if engine.home.mail else None
    file = uploads.upload(engine, stream, name, code, ticket, email=email)
    actions.note(file_id=file.file_id, request_type=code, ticket=file.ticket)
    return files.report(user, engine, file.file_id)

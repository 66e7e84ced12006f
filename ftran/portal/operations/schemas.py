"""What the user's request types take, for those who write programs against the API."""

from contextlib import suppress

from ftran.config.home import Home
from ftran.engine.type_check import checked_for_all_feeds
from ftran.errors import FtranError
from ftran.features.ingest.schema import Schema, schema_of
from ftran.portal.access import users
from ftran.portal.access.users import User


def of_type(user: User, home: Home, code: str) -> Schema:
    return schema_of(checked_for_all_feeds(home, users.request_type_for(home, user, code)))


def of_all(user: User, home: Home) -> list[Schema]:
    found = []
    for code in users.request_type_codes(home, user):
        # A mistake in one is for `ftran check` to report.
        with suppress(FtranError):
            found.append(of_type(user, home, code))
    return found

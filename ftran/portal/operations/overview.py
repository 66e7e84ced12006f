"""How everything stands, for operators: feeds, volume and flagged deliveries."""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from msgspec import structs

from ftran.engine.context import Engine
from ftran.errors import Code, FtranError
from ftran.features.feeds import status
from ftran.features.feeds.status import FeedStatus, Problem
from ftran.features.history import events
from ftran.outbox import deliveries
from ftran.portal.access import actions
from ftran.portal.access.users import User
from ftran.portal.operations.masking import Masking
from ftran.portal.operations.statements import SQL
from ftran.store import files

_DAYS = 14


@dataclass(frozen=True)
class Day:
    day: date
    files: int = 0
    refused_files: int = 0
    records: int = 0
    failed_records: int = 0


@dataclass(frozen=True)
class Flagged:
    delivery_id: int
    to: str
    subject: str
    tries: int
    last_error: str | None
    file_id: int | None
    created_at: datetime


def feeds(user: User, engine: Engine) -> list[FeedStatus]:
    """Those with a problem first."""
    user.require("operator")
    own = {name: feed for name, feed in engine.home.feeds.items() if user.may_use(feed.request_type)}
    found = status.overview(engine.connection, structs.replace(engine.home, feeds=own)).feeds
    masking = Masking(user, engine)

    def shown(problem: Problem) -> Problem:
        """A problem may be the cause of a file's stop, which is shown as on that file's page."""
        if problem.file_id is None:
            return problem
        return replace(problem, message=masking.cause(files.get(engine.connection, problem.file_id)) or "")

    masked = [replace(feed, problems=list(map(shown, feed.problems))) for feed in found]
    return sorted(masked, key=lambda feed: not feed.problems)


def days(user: User, engine: Engine) -> list[Day]:
    """The last two weeks, today last."""
    user.require("operator")
    dates = [date.today() - timedelta(days=back) for back in reversed(range(_DAYS))]
    parameters = {"starts": [events.days(day, None)[0] for day in dates], "allowed": user.request_types}
    counts = {
        number: rest for number, *rest in engine.connection.execute(SQL["days"], parameters, prepare=False)
    }
    return [Day(day, *counts.get(number, ())) for number, day in enumerate(dates, 1)]


def flagged(user: User, engine: Engine, delivery_id: int | None = None) -> list[Flagged]:
    """Oldest first, since later ones may wait for them."""
    user.require("operator")
    parameters = {"allowed": user.request_types, "delivery_id": delivery_id}
    return [Flagged(*row) for row in engine.connection.execute(SQL["flagged"], parameters, prepare=False)]


def send_again(user: User, engine: Engine, delivery_id: int | None = None) -> int:
    """One flagged delivery, or all of the user's. The outbox then sends them. Returns how many."""
    ids = [delivery.delivery_id for delivery in flagged(user, engine, delivery_id)]
    if delivery_id is not None and not ids:
        message = f"There is no flagged delivery {delivery_id}."
        raise FtranError(Code.NOT_FOUND, message, "Someone may have sent it again already.")
    actions.note(deliveries=len(ids))
    return deliveries.send_again(engine.connection, ids, engine.actor)

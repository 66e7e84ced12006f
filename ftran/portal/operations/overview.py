"""How everything stands, for operators: files that need them, feeds, volume and flagged deliveries."""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Literal

from msgspec import structs

from ftran.engine import run
from ftran.engine.context import Engine, Options
from ftran.errors import Code, FtranError
from ftran.features.feeds import refused, resume, status
from ftran.features.feeds.status import FeedStatus, Problem, Untaken
from ftran.features.history import events
from ftran.features.recovery.manifests import require_current
from ftran.outbox import deliveries
from ftran.portal.access import actions, users
from ftran.portal.access.users import User
from ftran.portal.operations import background_tasks
from ftran.portal.operations.files import Filters, Job, search
from ftran.portal.operations.masking import Masking
from ftran.portal.operations.statements import SQL
from ftran.store import files

_DAYS = 14

Trouble = Literal["stopped", "refused", "failed", "waiting"]


@dataclass(frozen=True)
class Attention:
    trouble: Trouble
    """Held, stopped or left by its run; refused or rolled back; with failed records; with waiting ones."""
    count: int
    jobs: list[Job]
    """The newest."""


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


def attention(user: User, engine: Engine, limit: int, before: int | None = None) -> list[Attention]:
    """The files that stay as they are until a person acts. Each is listed once."""
    user.require("operator")
    connection = engine.connection

    def ids(query: str) -> list[int]:
        return [
            one for (one,) in connection.execute(SQL[query], {"allowed": user.request_types}, prepare=False)
        ]

    def jobs(file_ids: list[int], most: int) -> list[Job]:
        return search(user, engine, Filters(file_ids=file_ids), limit=most).jobs if file_ids else []

    def is_stuck(job: Job) -> bool:
        file = files.get(connection, job.file_id)
        if any(member.state in ("HELD", "STOPPED") for member in files.members(connection, file)):
            return False  # That member is listed.
        return file.state in ("HELD", "STOPPED") or (
            job.is_unattended and not resume.in_the_way_of(connection, file)
        )

    unfinished = ids("open_files")
    found: dict[Trouble, list[int]] = {
        "stopped": [job.file_id for job in jobs(unfinished, len(unfinished)) if is_stuck(job)],
        "refused": refused.outstanding(connection, engine.home, user.request_types),
        "failed": ids("with_failed_records"),
        "waiting": ids("with_waiting_records"),
    }
    listed, seen = [], set[int]()
    for trouble, file_ids in found.items():
        if own := [file_id for file_id in file_ids if file_id not in seen]:
            newest = [file_id for file_id in own if before is None or file_id < before][:limit]
            listed.append(Attention(trouble, len(own), jobs(newest, limit)))
        seen.update(own)
    return listed


def dismiss_refused(user: User, engine: Engine, file_id: int, *, and_older: bool = False) -> int:
    """Take a refused file off the Overview, and perhaps all of the user's that came before it."""
    file = users.file_for(engine, user, file_id, "operator")
    if file.state != "FAILED":
        message = f"{file} was neither refused nor rolled back, so there is nothing to dismiss."
        raise FtranError(Code.WRONG_STATUS, message, "Its page shows how it stands now.")
    older = refused.outstanding(engine.connection, engine.home, user.request_types) if and_older else []
    count = refused.dismiss(
        engine.connection, [file_id, *(one for one in older if one < file_id)], engine.actor
    )
    actions.note(file_id=file_id, files=count)
    return count


def stop_of_all_runs(user: User, engine: Engine) -> FtranError | None:
    """After a restore: that the database is behind its archives, or that they cannot be asked."""
    user.require("operator")
    try:
        require_current(engine, only_its_own=True)
    except FtranError as error:
        return FtranError(error.code, error.message, error.hint)
    return None


def not_taken(user: User, engine: Engine, own_feeds: list[FeedStatus]) -> dict[str, list[Untaken]]:
    """What lay in each folder at the last look and stays there: by feed, or by the folder of a run."""
    found = {f"Feed {feed.name}": feed.not_taken for feed in own_feeds if feed.not_taken}
    for code in filter(user.may_use, engine.home.request_type_codes()):
        found |= status.untaken_outside_feeds(engine.connection, code)
    return found


def run_feed(user: User, engine: Engine, name: str) -> bool:
    """As `ftran run --feed` does. Returns whether it has ended. Its files and its status say how."""
    user.require("operator")
    feed = engine.home.feeds.get(name)
    if feed is None or not user.may_use(feed.request_type):
        raise FtranError(Code.UNKNOWN_FEED, "There is no such feed.", "Choose one of those listed for you.")
    actions.note(feed=name)
    source = run.Source.of_feed(engine.home, name, may_be_empty=True)
    return bool(
        background_tasks.run_for_type(engine, feed.request_type, lambda own: run.run(own, source, Options()))
    )


def feeds(user: User, engine: Engine) -> list[FeedStatus]:
    """Those with a problem first."""
    user.require("operator")
    own = {name: feed for name, feed in engine.home.feeds.items() if user.may_use(feed.request_type)}
    found = status.overview(engine.connection, structs.replace(engine.home, feeds=own)).feeds
    masking = Masking(user, engine)

    def shown(feed: FeedStatus, problem: Problem) -> Problem:
        """A problem may be the cause of a file's stop, which is shown as on that file's page."""
        if problem.code in (Code.SETUP_FAULT, Code.INTERNAL_ERROR) and problem.file_id is None:
            message = masking.message(feed.request_type, problem.code, problem.message, confidential=False)
            return replace(problem, message=message or "")
        if problem.file_id is None:
            return problem
        return replace(problem, message=masking.cause(files.get(engine.connection, problem.file_id)) or "")

    masked = [replace(feed, problems=[shown(feed, one) for one in feed.problems]) for feed in found]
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


def flagged_one(user: User, engine: Engine, delivery_id: int) -> Flagged:
    for delivery in flagged(user, engine, delivery_id):
        return delivery
    message = f"There is no flagged delivery {delivery_id}."
    raise FtranError(Code.NOT_FOUND, message, "Someone may have dealt with it already.")


def send_again(user: User, engine: Engine, delivery_id: int | None = None) -> int:
    """One flagged delivery, or all of the user's. The outbox then sends them. Returns how many."""
    chosen = flagged(user, engine) if delivery_id is None else [flagged_one(user, engine, delivery_id)]
    actions.note(deliveries=len(chosen))
    return deliveries.send_again(engine.connection, [one.delivery_id for one in chosen], engine.actor)


def give_up(user: User, engine: Engine, delivery_id: int) -> int:
    """A flagged delivery is never sent, and those behind it go on."""
    return deliveries.dismiss(
        engine.connection, [flagged_one(user, engine, delivery_id).delivery_id], engine.actor
    )

"""How each feed stands: what was last seen of it, when its files are due, and what was not taken."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from ftran.config.home import Home
from ftran.config.settings import WEEKDAYS, Expectation, Feed
from ftran.errors import Code, FtranError
from ftran.intake.pickup import Left
from ftran.outbox.events import raise_alert
from ftran.store import queries, seals
from ftran.store.database import Connection
from ftran.wording import counted, storable

SQL = queries.load(__package__, "status.sql")

_UNTAKEN_HINT = (
    "Ask the sender, or remove the file. If it belongs there, list its name under the feed's `ignore`."
)
_MOST_NAMED = 20

_HOLDS = (Code.SEQUENCE_GAP, Code.HELD, Code.OVERLAP, Code.LATE_FILE, Code.GROWN_FILE)
_STATES = {"LATE": "late", "NO_DAEMON": "stopped", "FEED_BLOCKED": "held"} | dict.fromkeys(_HOLDS, "held")
_NO_FAULTS_OF_A_RUN = (
    Code.NO_FILE,
    Code.FEED_BLOCKED,
    Code.FILE_CHANGED,
    Code.TOO_MANY_ERRORS,
    Code.CONFIG_CHANGED,
    *_HOLDS,
)
"""A folder may well be empty, and the others are a file's, whose own row says whether they still hold."""


@dataclass(frozen=True)
class FeedState:
    """What the daemon last saw of a feed: a row of feed_state."""

    looked_at: datetime | None = None
    next_due: datetime | None = None
    waiting_files: int = 0
    fault_code: str | None = None
    fault_message: str | None = None
    fault_hint: str | None = None
    judged_until: datetime | None = None
    missed_at: datetime | None = None


@dataclass(frozen=True)
class Untaken:
    """What lay in a feed's folder at the last look and was not taken, and why: a row of untaken_file."""

    file_name: str
    reason: str
    message: str
    since: datetime
    is_overdue: bool


@dataclass(frozen=True)
class LastFile:
    file_id: int
    file_name: str
    status: str
    accepted_at: datetime


@dataclass(frozen=True)
class Problem:
    code: str
    message: str
    hint: str
    file_id: int | None = None
    """Its own file that is held or has stopped."""
    waits_for: int | None = None
    """A file from elsewhere that holds up the whole request type."""


@dataclass(frozen=True)
class FeedStatus:
    name: str
    request_type: str
    state: str
    """ok, or by its first problem: failing, held, late or stopped."""
    problems: list[Problem]
    last_file: LastFile | None
    looked_at: datetime | None
    next_due: datetime | None
    expected_by: datetime | None
    waiting_files: int
    """In its folder at the last look, or PENDING."""
    waiting_records: int
    files: int
    """This and the next two count the last 24 hours."""
    refused_files: int
    failed_records: int
    not_taken: list[Untaken]
    """What lay in its folder at the last look, and why it stays there."""


@dataclass(frozen=True)
class Overview:
    daemons: int
    feeds: list[FeedStatus]


def overview(connection: Connection, home: Home) -> Overview:
    """For `ftran status`, the metrics and the portal."""
    running = daemons(connection)
    return Overview(running, [_status(connection, *item, running) for item in home.feeds.items()])


def daemons(connection: Connection) -> int:
    return int(connection.execute(SQL["daemons"]).fetchall()[0][0])


def _status(connection: Connection, name: str, feed: Feed, daemons: int) -> FeedStatus:
    which = {"feed_name": name, "request_type": feed.request_type}
    state = state_of(connection, name)
    last = connection.execute(SQL["last_file"], which).fetchone()
    pending_files, waiting_records = connection.execute(SQL["backlog"], which).fetchall()[0]
    day_files, refused_files, failed_records = connection.execute(SQL["last_day"], which).fetchall()[0]
    is_served = bool(daemons) and feed.is_scheduled
    problems = _problems(connection, name, feed, state, has_daemon=bool(daemons))
    left = _untaken_of(connection, name)
    if overdue := [one for one in left if one.is_overdue]:
        more = f" So {'do' if len(overdue) > 2 else 'does'} {counted(len(overdue) - 1, 'other')}." * (
            len(overdue) > 1
        )
        problems.append(
            Problem("NOT_TAKEN", f"{overdue[0].file_name} stays in its folder.{more}", _UNTAKEN_HINT)
        )
    return FeedStatus(
        name,
        feed.request_type,
        _STATES.get(problems[0].code, "failing") if problems else "ok",
        problems,
        LastFile(*last) if last else None,
        state.looked_at,
        state.next_due if is_served else None,
        next_window(feed, feed.expect, datetime.now(UTC)).deadline if feed.expect else None,
        pending_files + state.waiting_files * is_served + sum(one.reason == "NO_MARKER" for one in left),
        waiting_records,
        day_files,
        refused_files,
        failed_records,
        left,
    )


def _problems(
    connection: Connection, name: str, feed: Feed, state: FeedState, *, has_daemon: bool
) -> list[Problem]:
    which, is_served = (
        {"feed_name": name, "request_type": feed.request_type},
        has_daemon and feed.is_scheduled,
    )
    # Another feed's file that holds this one up comes first, since all else waits for it.
    problems = [
        Problem(
            Code.FEED_BLOCKED.value,
            f"It waits for {file_name} (file {file_id}), which {'is held' if is_held else 'has stopped'}.",
            hint,
            waits_for=file_id,
        )
        for file_id, file_name, is_held, hint in connection.execute(SQL["in_the_way"], which)
    ] or [Problem(*row) for row in connection.execute(SQL["stopped"], which | {"is_served": is_served})]
    # A file's own row knows sooner than the daemon that it was released.
    if is_served and state.fault_code not in (None, Code.SEQUENCE_GAP, *(one.code for one in problems)):
        problems.append(Problem(str(state.fault_code), str(state.fault_message), str(state.fault_hint)))
    if not (is_served or problems):
        runs = connection.execute(
            SQL["failed_run"], which | {"but": [code.value for code in _NO_FAULTS_OF_A_RUN]}
        )
        hint = "Once the cause is gone, run the feed again."
        problems += [Problem(code, f"Its last run failed. {message}", hint) for code, message in runs]
    unjudged = None if has_daemon or not feed.expect else last_window(feed, feed.expect, datetime.now(UTC))
    if unjudged and state.judged_until and state.judged_until >= unjudged.deadline:
        unjudged = None
    if feed.expect and state.missed_at and not taken_since(connection, name, state.missed_at, 1):
        due = f"{state.missed_at.astimezone(feed.zone):%Y-%m-%d %H:%M %Z}"
        problems.append(
            Problem("LATE", f"No file had arrived by {due}, nor has one since.", "Ask the sender.")
        )
    elif unjudged and not taken_since(connection, name, unjudged.opens, 1):
        # Only the daemon looks whether the file lies in the folder.
        due = f"{unjudged.deadline.astimezone(feed.zone):%Y-%m-%d %H:%M %Z}"
        message = f"No file had been taken by {due}, nor has one since."
        problems.append(Problem("LATE", message, "Run the feed. If it finds no file, ask the sender."))
    if feed.is_scheduled and not is_served:
        problems.append(
            Problem("NO_DAEMON", "It has a schedule, but no daemon runs.", "Start `ftran daemon`.")
        )
    return problems


# What the daemon and runs note about a feed.


def state_of(connection: Connection, feed_name: str) -> FeedState:
    return FeedState(*connection.execute(SQL["state"], {"feed_name": feed_name}).fetchone() or ())


def note_look(
    connection: Connection,
    feed_name: str,
    looked_at: datetime | None,
    next_due: datetime,
    waiting: int,
    fault: FtranError | None,
) -> None:
    look = {"feed_name": feed_name, "looked_at": looked_at, "next_due": next_due, "waiting": waiting}
    why = {
        "code": fault and fault.code.value,
        "message": fault and storable(fault.message),
        "hint": fault and storable(fault.hint),
    }
    connection.execute(SQL["note_look"], look | why)


def note_judged(connection: Connection, feed_name: str, until: datetime, *, missed: bool) -> None:
    parameters = {"feed_name": feed_name, "until": until, "missed_at": until if missed else None}
    connection.execute(SQL["note_judged"], parameters)


def taken_since(
    connection: Connection, feed_name: str, since: datetime, limit: int | None = None
) -> list[tuple[datetime, str | None]]:
    parameters = {"feed_name": feed_name, "since": since, "limit": limit}
    rows = connection.execute(SQL["taken_since"], parameters)
    return [(at, seals.opened_text(connection, stamp)) for at, stamp in rows]


def announce_daemon(connection: Connection) -> None:
    connection.execute(SQL["announce_daemon"])


def _untaken_of(connection: Connection, feed: str) -> list[Untaken]:
    return [Untaken(*row) for row in connection.execute(SQL["untaken"], {"feed": feed})]


def untaken_outside_feeds(connection: Connection, request_type: str) -> dict[str, list[Untaken]]:
    """By the folders of the type's runs that named no feed."""
    places = connection.execute(SQL["untaken_places"], {"start": f"{request_type} ("}).fetchall()
    return {place: _untaken_of(connection, place) for (place,) in places}


def note_untaken(connection: Connection, home: Home, feed: str, left: list[Left]) -> None:
    """One alert tells of all that have now stayed too long."""
    columns = {f"{name}s": [getattr(one, name) for one in left] for name in Left._fields}
    with connection.transaction():
        connection.execute(SQL["note_untaken"], {"feed": feed, **columns})
        which = {"feed": feed, "seconds": home.alerts.not_taken_seconds}
        if overdue := sorted(connection.execute(SQL["mark_overdue"], which).fetchall()):
            name, since, _ = overdue[0]
            facts = {
                "feed": feed,
                "files": [message for *_, message in overdue[:_MOST_NAMED]],
                "hint": _UNTAKEN_HINT,
            }
            subject = f"Feed {feed} has {counted(len(overdue), 'file')} that it does not take"
            raise_alert(connection, home, f"untaken {feed} {name} {since}", "file_not_taken", subject, facts)


@dataclass(frozen=True)
class Window:
    """When one of a feed's files is expected."""

    opens: datetime
    deadline: datetime

    def __contains__(self, moment: datetime) -> bool:
        return self.opens <= moment <= self.deadline


def next_window(feed: Feed, expect: Expectation, after: datetime) -> Window:
    """The first whose deadline is later than `after`."""

    def moment(day: date, clock: str) -> datetime:
        return datetime.combine(day, time.fromisoformat(clock), feed.zone).astimezone(UTC)

    day = _next_day(expect, after.astimezone(feed.zone).date() - timedelta(days=1), 1)
    if moment(day, expect.by) <= after:
        day = _next_day(expect, day, 1)
    first_day = day if expect.after < expect.by else _next_day(expect, day, -1)
    return Window(moment(first_day, expect.after), moment(day, expect.by))


def last_window(feed: Feed, expect: Expectation, now: datetime) -> Window:
    """The latest whose deadline has passed."""
    day = _next_day(expect, next_window(feed, expect, now).deadline.astimezone(feed.zone).date(), -1)
    return next_window(
        feed, expect, datetime.combine(day, time(), feed.zone).astimezone(UTC) - timedelta(seconds=1)
    )


def _next_day(expect: Expectation, day: date, step: int) -> date:
    day += timedelta(days=step)
    while WEEKDAYS[day.weekday()] not in expect.days or day in expect.holidays:
        day += timedelta(days=step)
    return day

"""How each feed stands: for `ftran status`, the metrics and the portal."""

from dataclasses import dataclass
from datetime import UTC, datetime

from ftran.batch.feeds import feed_state, untaken
from ftran.batch.feeds.deadlines import next_window
from ftran.batch.feeds.feed_state import SQL, FeedState
from ftran.config.feed import Feed
from ftran.config.home import Home
from ftran.errors import Code
from ftran.store.database import Connection
from ftran.wording import counted

_HOLDS = (Code.SEQUENCE_GAP, Code.HELD, Code.OVERLAP, Code.LATE_FILE, Code.GROWN_FILE)
_STATES = {"LATE": "late", "NO_DAEMON": "stopped"} | {code.value: "held" for code in _HOLDS}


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
    """The file that is held or has stopped."""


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
    not_taken: list[untaken.Untaken]
    """What lay in its folder at the last look, and why it stays there."""


@dataclass(frozen=True)
class Overview:
    daemons: int
    feeds: list[FeedStatus]


def overview(connection: Connection, home: Home) -> Overview:
    daemons = connection.execute(SQL["daemons"]).fetchall()[0][0]
    return Overview(daemons, [_status(connection, *item, daemons) for item in home.feeds.items()])


def _status(connection: Connection, name: str, feed: Feed, daemons: int) -> FeedStatus:
    which = {"feed_name": name, "request_type": feed.request_type}
    state = feed_state.get(connection, name)
    last = connection.execute(SQL["last_file"], which).fetchone()
    pending_files, waiting_records = connection.execute(SQL["backlog"], which).fetchall()[0]
    day_files, refused_files, failed_records = connection.execute(SQL["last_day"], which).fetchall()[0]
    is_served = bool(daemons) and feed.is_scheduled
    problems = _problems(connection, name, feed, state, is_served=is_served)
    left = untaken.of_feed(connection, name)
    if overdue := [one for one in left if one.is_overdue]:
        more = f" So {'do' if len(overdue) > 2 else 'does'} {counted(len(overdue) - 1, 'other')}." * (
            len(overdue) > 1
        )
        problems.append(
            Problem("NOT_TAKEN", f"{overdue[0].file_name} stays in its folder.{more}", untaken.HINT)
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
    connection: Connection, name: str, feed: Feed, state: FeedState, *, is_served: bool
) -> list[Problem]:
    which = {"feed_name": name, "request_type": feed.request_type}
    problems = [Problem(*row) for row in connection.execute(SQL["stopped"], which)]
    # A file's own row knows sooner than the daemon that it was released.
    if is_served and state.fault_code not in (None, Code.SEQUENCE_GAP, *(one.code for one in problems)):
        problems.append(Problem(str(state.fault_code), str(state.fault_message), str(state.fault_hint)))
    if feed.expect and state.missed_at and not feed_state.taken_since(connection, name, state.missed_at, 1):
        due = f"{state.missed_at.astimezone(feed.zone):%Y-%m-%d %H:%M %Z}"
        problems.append(
            Problem("LATE", f"No file had arrived by {due}, nor has one since.", "Ask the sender.")
        )
    if feed.is_scheduled and not is_served:
        problems.append(
            Problem("NO_DAEMON", "It has a schedule, but no daemon runs.", "Start `ftran daemon`.")
        )
    return problems

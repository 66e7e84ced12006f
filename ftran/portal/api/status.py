"""How things stand: the user, entities' history, feeds, volume and deliveries."""

from typing import Any

from fastapi import APIRouter, Response

from ftran.features.feeds.status import FeedStatus
from ftran.features.history import events
from ftran.features.history.blame import Blame, dated
from ftran.portal.access import users
from ftran.portal.access.users import User
from ftran.portal.api.files import GOES_ON, Limit, told
from ftran.portal.needs import LentEngine, Operator, TheHome, Viewer
from ftran.portal.operations import entities, overview
from ftran.portal.operations.file_actions import Outcome
from ftran.portal.periods import FromDay, ToDay

router = APIRouter(prefix="/api")


@router.get("/me", tags=["access"])
def show_user(user: Viewer) -> User:
    return user


@router.get("/entities", tags=["history"])
def list_entities(user: Viewer, home: TheHome) -> list[str]:
    return users.entity_names(home, user)


@router.get("/entities/{entity}/history", tags=["history"])
def show_history(
    user: Viewer,
    engine: LentEngine,
    entity: str,
    code: str,
    first_day: FromDay = None,
    last_day: ToDay = None,
) -> dict[str, Any]:
    """As `ftran history --json` gives it: the events, oldest first, each with before and after."""
    found = entities.history(user, engine, entity, code, first_day, last_day)
    return events.as_json(found.entity, found.revisions)


@router.get("/entities/{entity}/blame", tags=["history"])
def show_blame(user: Viewer, engine: LentEngine, entity: str, code: str) -> list[Blame]:
    """For each attribute: the file, record, person and time that last set it."""
    return dated(entities.last_set(user, engine, entity, code))


@router.get("/attention", tags=["overview"])
def list_attention(
    user: Operator, engine: LentEngine, limit: Limit = 25, before: int | None = None
) -> list[overview.Attention]:
    """The files that stay as they are until a person acts, newest first."""
    return overview.attention(user, engine, limit, before)


@router.post("/feeds/run", tags=["overview"], responses=GOES_ON)
def run_feed(user: Operator, engine: LentEngine, response: Response, feed: str) -> Outcome:
    """Take the feed's files now. `/feeds` then says how it stands."""
    return told(response, Outcome(is_done=overview.run_feed(user, engine, feed)))


@router.get("/feeds", tags=["overview"])
def list_feeds(user: Operator, engine: LentEngine) -> list[FeedStatus]:
    return overview.feeds(user, engine)


@router.get("/volume", tags=["overview"])
def show_volume(user: Operator, engine: LentEngine) -> list[overview.Day]:
    """Files, records and errors by day, today last."""
    return overview.days(user, engine)


@router.get("/deliveries/flagged", tags=["overview"])
def list_flagged(user: Operator, engine: LentEngine) -> list[overview.Flagged]:
    return overview.flagged(user, engine)


@router.post("/deliveries/flagged/send-again", tags=["overview"])
def send_all_again(user: Operator, engine: LentEngine) -> dict[str, int]:
    return {"deliveries": overview.send_again(user, engine)}


@router.post("/deliveries/{delivery_id}/send-again", tags=["overview"])
def send_again(user: Operator, engine: LentEngine, delivery_id: int) -> dict[str, int]:
    return {"deliveries": overview.send_again(user, engine, delivery_id)}


@router.post("/deliveries/{delivery_id}/give-up", tags=["overview"])
def give_up_delivery(user: Operator, engine: LentEngine, delivery_id: int) -> dict[str, int]:
    """A flagged delivery is never sent, and those behind it go on."""
    return {"deliveries": overview.give_up(user, engine, delivery_id)}

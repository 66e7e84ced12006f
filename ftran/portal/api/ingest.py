"""The Ingest API."""

from contextlib import suppress
from functools import partial
from typing import Annotated

import anyio
import msgspec
from fastapi import APIRouter, Header, Request, Response

from ftran.errors import Code, FtranError
from ftran.features.ingest import ingest
from ftran.features.ingest.body import MAX_KEY_LENGTH, MAX_RECORDS, read_post
from ftran.features.ingest.ingest import Answer, answers
from ftran.features.recovery.manifests import write_due
from ftran.portal.access import actions, users
from ftran.portal.access.visit import proves_by_form
from ftran.portal.needs import INGEST_PATH, TheHome, Uploader
from ftran.secrecy.causes import quoting_of_type
from ftran.secrecy.columns import Secrecy
from ftran.store.database import Connection

CONNECTIONS = 2
POSTS_AT_ONCE = 32

_KEY = {"type": "string", "minLength": 1, "maxLength": MAX_KEY_LENGTH}
_RECORD = {
    "type": "object",
    "additionalProperties": {"type": ["string", "number", "boolean", "null", "array"]},
}
_POST = {
    "type": "object",
    "required": ["records"],
    "additionalProperties": False,
    "properties": {
        "records": {"type": "array", "maxItems": MAX_RECORDS, "items": _RECORD},
        "idempotency_keys": {"type": ["array", "null"], "maxItems": MAX_RECORDS, "items": _KEY},
    },
}
_RESULTS = {
    "type": "object",
    "required": ["results"],
    "properties": {
        "results": {"type": "array", "items": msgspec.json.schema_components([Answer])[1]["Answer"]}
    },
}

router = APIRouter(tags=["ingest"])


@router.post(
    INGEST_PATH,
    openapi_extra={"requestBody": {"required": True, "content": {"application/json": {"schema": _POST}}}},
    responses={200: {"content": {"application/json": {"schema": _RESULTS}}}},
)
async def ingest_records(
    request: Request,
    user: Uploader,
    home: TheHome,
    request_type: str,
    idempotency_key: Annotated[str | None, Header()] = None,
) -> Response:
    """Apply up to 1,000 records, and answer for each, in order. A repeated key applies nothing twice."""
    state = request.app.state
    if proves_by_form(request):
        await anyio.to_thread.run_sync(users.request_type_for, home, user, request_type)
        message = "The body is a form, and not JSON. Nothing was applied."
        raise FtranError(Code.INVALID_REQUEST, message, "Post it as application/json, with a token.")

    def apply(body: bytes) -> bytes:
        wanted = users.request_type_for(home, user, request_type)
        post = read_post(body, idempotency_key)

        def answered(connection: Connection) -> list[Answer]:
            secrecy, audience = Secrecy(connection, home), users.audience_of(home, user)
            quoting = partial(quoting_of_type, secrecy, audience, wanted.code, encrypted=False)
            return answers(connection, places, quoting, has_keys=post.has_keys)

        with state.ingest_engines.lent(user.name) as engine:
            places = ingest.take(engine, wanted, post)
            results = answered(engine.connection)
        actions.note(records=len(places), file_ids=sorted({place.file_id for place in places}))
        if waiting := {one.file_id for one in results if one.status in ("RETRY", "PENDING")}:
            state.background.apply_posts(wanted.code, waiting)
            # The records are stored by now. An error would invite their sender to post them anew.
            with suppress(FtranError), state.ingest_engines.connection() as connection:
                results = answered(connection)
        if any(one.status in ("RETRY", "PENDING") for one in results):
            # Its batch may not have run, and its sender will not post it again.
            with suppress(FtranError), state.ingest_engines.lent(user.name) as engine:
                write_due(engine)
        return msgspec.json.encode({"results": results})

    # Threads and connections of their own: posts that wait for the type lock must not hold up the pages.
    results = await anyio.to_thread.run_sync(apply, await request.body(), limiter=state.ingest_threads)
    return Response(results, media_type="application/json")

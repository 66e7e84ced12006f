"""The OpenAPI document, for those who may use the API."""

from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Request

from ftran.errors import Question
from ftran.portal.needs import Viewer


@dataclass(frozen=True)
class Refusal:
    code: str
    message: str
    hint: str
    asks: Question | None = None
    """What the caller must say, where nothing was done for want of that."""


REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Refusal, "description": "Refused"},
    "5XX": {"model": Refusal, "description": "Not possible at present"},
}

router = APIRouter(prefix="/api")


@router.get("/openapi.json", include_in_schema=False)
def openapi(request: Request, user: Viewer) -> dict[str, Any]:
    document: dict[str, Any] = request.app.openapi()
    token = {"type": "http", "scheme": "bearer", "description": "From `ftran token add`."}
    components = document["components"] | {"securitySchemes": {"token": token}}
    return document | {"components": components, "security": [{"token": []}]}

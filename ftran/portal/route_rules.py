"""Who may call each route and how much they may send, read from what the route declares."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from fastapi import FastAPI, params
from fastapi.dependencies.models import Dependant
from fastapi.routing import RouteContext, iter_route_contexts

from ftran.config.portal import Portal
from ftran.portal.access.user import ROLES, Role
from ftran.portal.needs import ROLE_OF_DEPENDENCY

STATIC_PATH = "/static"
INGEST_PATH = "/api/ingest/{request_type}"
FORM_BYTES = 2**16
"""The limit of a body without files, and the room for fields beside an upload."""


@dataclass(frozen=True)
class RouteRule:
    name: str
    path: str
    pattern: re.Pattern[str]
    methods: frozenset[str]
    is_public: bool
    role: Role | None
    """With neither this nor `is_public`, the route is closed to everyone."""
    max_bytes: int


def rules_of(app: FastAPI, settings: Portal) -> list[RouteRule]:
    """In the order in which the routes are tried."""
    return [_rule(route, settings) for route in iter_route_contexts(app.routes)]


def _rule(route: RouteContext, settings: Portal) -> RouteRule:
    dependants = list(_with_descendants(getattr(route, "dependant", None)))
    declared = [ROLE_OF_DEPENDENCY[one.call] for one in dependants if one.call in ROLE_OF_DEPENDENCY]
    role = max((role for role in declared if role), key=ROLES.index, default=None)
    methods = frozenset(route.methods or ["GET"])
    max_bytes = FORM_BYTES
    if route.path == INGEST_PATH:
        max_bytes = settings.max_ingest_bytes
    elif role and any(map(_takes_a_file, dependants)):
        max_bytes += settings.max_upload_bytes
    return RouteRule(
        name=route.name or "",
        path=route.path or "",
        pattern=route.path_regex,
        methods=methods | {"HEAD"} if "GET" in methods else methods,
        is_public=role is None and (bool(declared) or route.path == STATIC_PATH),
        role=role,
        max_bytes=max_bytes,
    )


def _with_descendants(dependant: Dependant | None) -> Iterator[Dependant]:
    if dependant:
        yield dependant
        for child in dependant.dependencies:
            yield from _with_descendants(child)


def _takes_a_file(dependant: Dependant) -> bool:
    return any(isinstance(field.field_info, params.File) for field in dependant.body_params)

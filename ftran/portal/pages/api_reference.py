"""The API's page: its OpenAPI document and the user's request types, laid out for reading."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

from fastapi import APIRouter, Request, Response

from ftran.portal.access.visit import visit_of
from ftran.portal.needs import TheHome, Viewer
from ftran.portal.operations import schemas
from ftran.portal.pages import words
from ftran.portal.pages.rendering import page

router = APIRouter()

_Part = dict[str, Any]
_DEEPEST = 3
_OF_EVERY_ROUTE = ("4XX", "5XX")


@dataclass(frozen=True)
class Attribute:
    """A parameter, or a key of a body or an answer."""

    name: str
    kind: str
    is_required: bool
    description: str


@dataclass(frozen=True)
class RouteEntry:
    tag: str
    method: str
    path: str
    role: str | None
    title: str
    description: str
    statuses: list[str]
    parts: dict[str, list[Attribute]]
    """By heading: its parameters, its body and its answer."""


@router.get("/api")
def api_page(request: Request, user: Viewer, home: TheHome) -> Response:
    document = request.app.openapi()
    roles = {(method, rule.path): rule.role for rule in request.app.state.rules for method in rule.methods}
    reader = _DocumentReader(document["components"]["schemas"])
    routes = [
        reader.route(method.upper(), path, roles.get((method.upper(), path)), operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    ]
    tags = list(dict.fromkeys(route.tag for route in routes))
    routes.sort(key=lambda route: tags.index(route.tag))
    return page(
        request,
        "api.html",
        origin=visit_of(request).origin,
        groups={tag: list(group) for tag, group in groupby(routes, lambda route: route.tag)},
        types=schemas.of_all(user, home),
    )


class _DocumentReader:
    def __init__(self, named: dict[str, _Part]) -> None:
        self._named = named

    def route(self, method: str, path: str, role: str | None, operation: _Part) -> RouteEntry:
        parameters = [
            Attribute(
                one["name"],
                f"{self._kind(one['schema'])}, in the {one['in']}",
                one.get("required", False),
                one.get("description", ""),
            )
            for one in operation.get("parameters", ())
        ]
        parts = {"Parameters": parameters}
        for media_type, content in operation.get("requestBody", {}).get("content", {}).items():
            parts[f"Body, as {media_type}"] = self._members(content["schema"])
        statuses = [status for status in operation["responses"] if status not in _OF_EVERY_ROUTE]
        for content in operation["responses"][statuses[0]].get("content", {}).values():
            parts["Answer"] = self._members(content["schema"])
        title, description = words.label(operation["operationId"]), operation.get("description", "")
        filled = {heading: members for heading, members in parts.items() if members}
        return RouteEntry(operation["tags"][0], method, path, role, title, description, statuses, filled)

    def _choices(self, schema: _Part) -> list[_Part]:
        """What it may be, but for null."""
        schema = self._named[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
        if "anyOf" in schema:
            return [choice for one in schema["anyOf"] for choice in self._choices(one)]
        return [] if schema.get("type") == "null" else [schema]

    def _kind(self, schema: _Part) -> str:
        def of_one(one: _Part) -> str:
            kinds = one.get("type", "any")
            kinds = [kind for kind in ([kinds] if isinstance(kinds, str) else kinds) if kind != "null"]
            if "enum" in one or "const" in one:
                return " | ".join(map(str, one.get("enum") or [one["const"]]))
            if kinds == ["array"]:
                return f"list of {self._kind(one.get('items') or {})}"
            return "file" if "contentMediaType" in one else one.get("format") or " or ".join(kinds)

        return " or ".join(map(of_one, self._choices(schema)))

    def _members(self, schema: _Part, prefix: str = "", depth: int = 1) -> list[Attribute]:
        members = []
        for one in self._choices(schema):
            if isinstance(one.get("items"), dict):
                members += self._members(one["items"], f"{prefix.removesuffix('.')}[].", depth)
            for name, part in one.get("properties", {}).items():
                is_required = name in one.get("required", ())
                members.append(
                    Attribute(prefix + name, self._kind(part), is_required, part.get("description", ""))
                )
                members += self._members(part, f"{prefix}{name}.", depth + 1) if depth < _DEEPEST else []
        return members

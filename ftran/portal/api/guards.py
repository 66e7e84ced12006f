"""Previews, decisions on held files, and undo."""

from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Response, UploadFile
from pydantic import BaseModel, Field, WithJsonSchema

from ftran.changes import ColumnChange
from ftran.features.dry_run.preview import Choice, Preview
from ftran.features.undo.conflicts import Conflict
from ftran.features.undo.net_changes import Figures, Reversal
from ftran.portal.api.files import GOES_ON, told
from ftran.portal.needs import LentEngine, Operator, Uploader, Viewer
from ftran.portal.operations import file_actions, previews
from ftran.portal.operations.file_actions import Outcome
from ftran.portal.operations.masking import MASK

router = APIRouter(prefix="/api", tags=["guards"])


class Decision(BaseModel, extra="forbid", strict=True):
    hold_id: int = Field(description="That of the preview on which the decision rests.")


class Approval(Decision):
    choice: Choice | None = Field(None, description="One of the preview's `choices`. An OVERLAP needs it.")


class Agreement(BaseModel, extra="forbid", strict=True):
    fingerprint: str = Field(min_length=1, description="That of the plan, whose figures must still hold.")
    skip_conflicts: bool = False


@dataclass(frozen=True)
class PutBack:
    column: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class UndoExample:
    table: str
    action: str
    """The undo's: insert, update or delete."""
    key: dict[str, str | None]
    values: list[PutBack]


@dataclass(frozen=True)
class UndoPlan:
    tables: list[Figures]
    examples: list[UndoExample]
    conflicts: list[Conflict]
    """The first of each table."""
    conflict_count: int
    merged_with: list[int]
    corrections: list[int]
    """These stay applied, as the files merged with it do."""
    fingerprint: str


def _undo_example(row: Reversal) -> UndoExample:
    def put_back(one: ColumnChange) -> PutBack:
        if not one.hidden:
            return PutBack(one.column, one.before, one.after)
        return PutBack(
            one.column, None if row.action == "insert" else MASK, None if row.action == "delete" else MASK
        )

    key = {one.column: MASK if one.hidden else one.value for one in row.key}
    return UndoExample(row.table, row.statement, key, list(map(put_back, row.values)))


def _model_of(struct: type[msgspec.Struct]) -> Any:
    """FastAPI does not know msgspec, and cannot follow the references in its schemas."""
    (schema,), named = msgspec.json.schema_components([struct], ref_template="{name}")

    def whole(part: Any) -> Any:
        if isinstance(part, dict) and "prefixItems" in part:
            return {"type": "array", "items": {"anyOf": whole(part["prefixItems"])}}  # Few tools read tuples.
        if isinstance(part, dict):
            return whole(named[part["$ref"]]) if "$ref" in part else {k: whole(v) for k, v in part.items()}
        return list(map(whole, part)) if isinstance(part, list) else part

    return Annotated[dict[str, Any], WithJsonSchema(whole(schema))]


@router.post("/request-types/{request_type}/preview", response_model=_model_of(Preview))
def preview_upload(user: Uploader, engine: LentEngine, request_type: str, file: UploadFile) -> Any:
    """What the file would do. Nothing is kept or applied."""
    return msgspec.to_builtins(
        previews.of_upload(user, engine, request_type, file.file, file.filename or "").preview
    )


@router.get("/files/{file_id}/preview", response_model=_model_of(previews.Review))
def show_preview(user: Viewer, engine: LentEngine, file_id: int) -> Any:
    """Why the file is or was held, and its figures."""
    return msgspec.to_builtins(previews.review(user, engine, file_id))


@router.post("/files/{file_id}/approve", status_code=202)
def approve_file(user: Operator, engine: LentEngine, file_id: int, body: Approval) -> Outcome:
    """It is applied after the answer, or held again if its figures have moved."""
    return file_actions.approve(user, engine, file_id, body.hold_id, body.choice)


@router.post("/files/{file_id}/decline", responses=GOES_ON)
def decline_file(
    user: Operator, engine: LentEngine, response: Response, file_id: int, body: Decision
) -> Outcome:
    return told(response, file_actions.decline(user, engine, file_id, body.hold_id))


@router.get("/files/{file_id}/undo")
def plan_undo(user: Operator, engine: LentEngine, file_id: int) -> UndoPlan:
    """What an undo would put back, and its conflicts. It changes nothing."""
    plan = file_actions.plan_undo(user, engine, file_id)
    examples = list(map(_undo_example, plan.examples))
    return UndoPlan(
        plan.tables,
        examples,
        plan.conflicts,
        plan.conflict_count,
        plan.merged_with,
        plan.corrections,
        plan.fingerprint,
    )


@router.post("/files/{file_id}/undo", responses=GOES_ON)
def undo_file(
    user: Operator, engine: LentEngine, response: Response, file_id: int, body: Agreement
) -> Outcome:
    outcome = file_actions.apply_undo(
        user, engine, file_id, body.fingerprint, skip_conflicts=body.skip_conflicts
    )
    return told(response, outcome)

"""The pages: each is a plain function that calls operations and renders a template."""

from fastapi import APIRouter

from ftran.portal.pages import (
    answers,
    api_reference,
    exports,
    file_actions,
    files,
    front,
    grid,
    sign_in,
    upload,
)
from ftran.portal.pages.rendering import error_page

__all__ = ["error_page", "router"]

router = APIRouter()
for _part in (sign_in, front, upload, files, exports, file_actions, grid, answers, api_reference):
    router.include_router(_part.router)

"""Templates, and what all the pages need to answer."""

from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from ftran import advice
from ftran.errors import FtranError, NeedsChoiceError
from ftran.portal.access import actions, users
from ftran.portal.access.visit import browser_token, csrf_token, visit_of
from ftran.portal.operations.exports import export_names
from ftran.portal.operations.masking import MASK
from ftran.portal.pages import words
from ftran.portal.refusals import status_of
from ftran.wording import cause_clause, is_sentence, labelled_cause, storable

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("ftran.portal"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters.update(words.FILTERS)
templates.globals |= {"words": words, "MASK": MASK, "next_step": words.next_step}
templates.globals |= {function.__name__: function for function in (is_sentence, cause_clause, labelled_cause)}
# Compiled now, so that the first visitor does not wait for it.
for _name in templates.list_templates():
    templates.get_template(_name)


def page(request: Request, template: str, *, error: FtranError | None = None, **facts: Any) -> Response:
    """With an error, the page says it and has its status."""
    visit = visit_of(request)

    def here(**changes: object) -> str:
        """This page, with other parameters. A message is not shown a second time."""
        kept = {**request.query_params, "done": None, "count": None, "job": None, **changes}
        return address(request.url.path, **kept)

    if error:
        actions.note(error=error.code.value)
        error = advice.reworded(error) if visit.user and visit.user.in_plain_words else error
    html = templates.get_template(template).render(
        user=visit.user,
        has_entities=bool(visit.user and users.entity_names(visit.home, visit.user)),
        has_exports=bool(visit.user and export_names(visit.user, visit.home)),
        csrf_token=lambda: csrf_token(request),
        browser_token=lambda: browser_token(request),
        query=request.query_params,
        here=here,
        address=address,
        error=error,
        asks=error.asks if isinstance(error, NeedsChoiceError) else None,
        **facts,
    )
    return HTMLResponse(storable(html), status_of(error) if error else 200)


def error_page(request: Request, error: FtranError, status: int) -> Response:
    response = page(request, "error.html", error=error, status=status)
    response.status_code = status
    return response


def require_users_to_mend(error: FtranError) -> None:
    """A form shows what its user can mend. A fault of the server goes to the log and the error page."""
    if status_of(error) >= 500:
        raise error


def address(path: str, /, **parameters: object) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value not in (None, "")})
    return f"{path}?{query}" if query else path


def go_to(path: str, /, **parameters: object) -> Response:
    return RedirectResponse(address(path, **parameters), 303)

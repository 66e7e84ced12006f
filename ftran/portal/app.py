"""Puts the portal together."""

from importlib.metadata import version
from pathlib import Path

import anyio
from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles

from ftran.config.home import Home
from ftran.errors import FtranError
from ftran.features.uploads import previewed
from ftran.portal import downloads, gate, pages, refusals
from ftran.portal.access import visit
from ftran.portal.api import answers, document, exports, files, guards, ingest, status
from ftran.portal.background import Background
from ftran.portal.engines import Engines
from ftran.portal.needs import STATIC_PATH, rules_of


def create_app(home: Home, actor: str = "portal") -> FastAPI:
    """`Server` runs it, with the work in the background, whose actor is `actor`. End with `close_app`."""
    app = FastAPI(
        title="ftran",
        version=version("ftran"),
        openapi_url=None,
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
        dependencies=[Depends(visit.check_csrf_form)],
        # Its spans and logs can hold a request's values.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for part in (ingest, files, guards, status, exports, answers, document):
        app.include_router(part.router, responses=document.REFUSALS)
    app.include_router(downloads.router, prefix="/api", responses=document.REFUSALS)
    app.include_router(downloads.router, include_in_schema=False)
    if home.portal.oidc:
        from ftran.portal.pages import oidc

        app.include_router(oidc.router_for(home, home.portal.oidc))
    app.include_router(pages.router, include_in_schema=False)
    app.mount(STATIC_PATH, StaticFiles(directory=Path(__file__).parent / "static"), "static")
    app.state.error_page = pages.error_page
    for kind in (FtranError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, refusals.respond)
    app.state.engines = Engines(home, home.portal.connections)
    app.state.engine_places = anyio.Semaphore(home.portal.connections)
    app.state.gate_engines = Engines(home, gate.CONNECTIONS)
    app.state.ingest_engines = Engines(home, ingest.CONNECTIONS)
    app.state.ingest_threads = anyio.CapacityLimiter(ingest.POSTS_AT_ONCE)
    app.state.background = Background(home, actor)
    app.state.rules = rules_of(app, home.portal)
    app.add_middleware(gate.Gate, home, app.state.gate_engines, app.state.rules, app.state.background.wake)
    return app


def close_app(app: FastAPI) -> None:
    previewed.forget_old(app.state.background.home)
    app.state.engines.close()
    app.state.gate_engines.close()
    app.state.ingest_engines.close()

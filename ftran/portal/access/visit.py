"""What the gate knows of one request: who asks, and the cookies that came and are to go."""

from dataclasses import dataclass, field
from datetime import timedelta

from starlette.requests import Request

from ftran.config.home import Home
from ftran.portal.access.user import User
from ftran.portal.engines import Engines

SESSION_COOKIE = "ftran_session"


@dataclass
class Visit:
    request: Request
    home: Home
    engines: Engines
    """For checks of access, which must not wait behind uploads."""
    user: User | None = None
    token_id: int | None = None
    new_cookies: dict[str, tuple[str, timedelta | None]] = field(default_factory=dict)

    @property
    def address(self) -> str:
        return self.request.client.host if self.request.client else ""

    @property
    def origin(self) -> str:
        """The portal's address as the browser has it. The gate has checked the Host."""
        scheme = "https" if self.home.portal.uses_tls else "http"
        return (self.home.portal.url or f"{scheme}://{self.request.headers['host']}").rstrip("/")

    def cookie(self, name: str) -> str:
        if name in self.new_cookies:
            return self.new_cookies[name][0]
        return self.request.cookies.get(self._cookie_prefix + name, "")

    def set_cookie(self, name: str, value: str, life: timedelta | None = None) -> None:
        """It goes out with whatever response the route gives. An empty value removes it."""
        self.new_cookies[name] = (value, life if value else timedelta(0))

    def cookie_headers(self) -> list[str]:
        return [
            f"{self._cookie_prefix}{name}={value}; Path=/; HttpOnly; SameSite=Lax"
            + ("" if life is None else f"; Max-Age={life.total_seconds():.0f}")
            + ("; Secure" if self.home.portal.uses_tls else "")
            for name, (value, life) in self.new_cookies.items()
        ]

    @property
    def _cookie_prefix(self) -> str:
        # A browser then lets no neighbouring host set them.
        return "__Host-" if self.home.portal.uses_tls else ""


def visit_of(request: Request) -> Visit:
    visit: Visit = request.scope["ftran.visit"]
    return visit


def user_of(request: Request) -> User | None:
    """For templates and public pages."""
    return visit_of(request).user


def is_api(request: Request) -> bool:
    return bool(request.scope["path"].startswith("/api/"))

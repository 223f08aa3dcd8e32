"""Who may do what. Every view names its methods and their roles; one that names none is refused."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.http import HttpRequest
from rest_framework.request import Request

from analysts.models import Role, User
from detection.engine.errors import RefusalError

Roles = frozenset[Role]
View = TypeVar("View", bound=Callable[..., Any])

ADMINS: Roles = frozenset({Role.ADMIN})
JUDGES: Roles = ADMINS | {Role.ANALYST}
MANAGERS: Roles = ADMINS | {Role.MANAGER}
MEMBERS: Roles = JUDGES | MANAGERS
READERS: Roles = MEMBERS | {Role.READER}
SENDERS: Roles = MEMBERS | {Role.SENSOR}
EVERYONE: Roles = frozenset(Role)


class ForbiddenError(RefusalError):
    """The role may call this view, but not on this source or batch."""


def page(**roles: Roles) -> Callable[[View], View]:
    """Declare a page's methods, as in `@page(GET=READERS, POST=JUDGES)`. AccessMiddleware enforces them."""

    def declare(view: View) -> View:
        view.roles = roles  # type: ignore[attr-defined]
        return view

    return declare


def roles_for(view: object, method: str | None) -> Roles | None:
    """The roles that the view admits for this method, or None if it does not offer the method."""
    declared: dict[str | None, Roles] = getattr(view, "roles", {})
    return declared.get("GET" if method == "HEAD" else method)


def actor(request: HttpRequest | Request) -> User:
    """The user behind a request that has passed the access check."""
    assert isinstance(request.user, User)
    return request.user


def abilities(request: HttpRequest) -> dict[str, object]:
    """A context processor, so that templates offer only what the user may do."""
    role = getattr(getattr(request, "user", None), "role", None)
    return {"may": {"judge": role in JUDGES, "manage": role in MANAGERS, "administer": role in ADMINS}}

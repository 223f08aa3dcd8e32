from typing import Any

from rest_framework import status, views
from rest_framework.response import Response

from analysts.access import ForbiddenError
from analysts.triage.history import ConflictError
from detection.engine.errors import RefusalError
from detection.services.batches import BacklogError, KeyReusedError
from detection.services.uploads import TooLargeError

STATUSES: dict[type[Exception], int] = {
    ForbiddenError: status.HTTP_403_FORBIDDEN,
    ConflictError: status.HTTP_409_CONFLICT,
    KeyReusedError: status.HTTP_409_CONFLICT,
    TooLargeError: status.HTTP_413_REQUEST_ENTITY_TOO_LARGE,
    BacklogError: status.HTTP_429_TOO_MANY_REQUESTS,
}


def handle(error: Exception, context: dict[str, Any]) -> Response | None:
    """Answer a service's refusal with its message; leave the rest to REST framework."""
    if not isinstance(error, RefusalError):
        return views.exception_handler(error, context)
    headers = {"Retry-After": str(error.retry_after)} if isinstance(error, BacklogError) else None
    return Response({"detail": str(error)}, STATUSES.get(type(error), status.HTTP_400_BAD_REQUEST), headers=headers)

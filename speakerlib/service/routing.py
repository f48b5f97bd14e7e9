"""How a route declares its keys, its files and its answer, and how an error becomes a refusal."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, get_type_hints

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException

from speakerlib.errors import AudioError, DamagedStoreError, InputError, UnknownSpeakerError, require
from speakerlib.service.answers import refusal, response

Handler = Callable[[Request, Any], Awaitable[BaseModel]]

_STATUS = {AudioError: 422, UnknownSpeakerError: 404, DamagedStoreError: 500}
_FILE = {"type": "string", "format": "binary"}


def route(app: FastAPI, method: str, path: str, files: Sequence[str] = ()) -> Callable[[Handler], None]:
    """Returns a decorator that adds a route. The annotations of its handler give the `keys` and the answer.

    FastAPI's own reading of a query would take a sixth of our time for a request, and would ignore repeated keys.
    """

    def add(handler: Handler) -> None:
        hints = get_type_hints(handler)

        async def endpoint(request: Request) -> Response:
            return response(await handler(request, _keys(hints["keys"], request)))

        app.add_api_route(
            path,
            endpoint,
            methods=[method],
            name=handler.__name__,
            operation_id=handler.__name__,
            description=handler.__doc__,
            response_model=hints["return"],
            openapi_extra=_described(hints["keys"], files),
        )

    return add


def _keys(kind: type[BaseModel], request: Request) -> BaseModel:
    query = request.query_params
    for key in query:
        require(len(query.getlist(key)) == 1, f"{key} is given more than once")
    try:
        return kind.model_validate(dict(query))
    except ValidationError as error:
        raise InputError("; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())) from None


def _described(keys: type[BaseModel], files: Sequence[str]) -> dict[str, Any]:
    """Returns the OpenAPI description of the query, and of a form of these files. A single one may be the body."""
    parameters = [
        {"name": name, "in": "query", "required": keys.model_fields[name].is_required(), "schema": schema}
        for name, schema in keys.model_json_schema()["properties"].items()
    ]
    form = {"type": "object", "properties": dict.fromkeys(files, _FILE), "required": list(files)}
    content = {"application/octet-stream": {"schema": _FILE}} if len(files) == 1 else {}
    body = {"required": True, "content": content | {"multipart/form-data": {"schema": form}}}
    return {"parameters": parameters, "requestBody": body} if files else {"parameters": parameters}


async def refuse(request: Request, error: Exception) -> Response:
    """Returns the refusal that stands for an error."""
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, error.headers)
    if not isinstance(error, InputError):
        return refusal(500, "the service has failed; its log says why")
    usual = 500 if isinstance(error.__cause__, OSError) else 400
    return refusal(next((status for kind, status in _STATUS.items() if isinstance(error, kind)), usual), str(error))

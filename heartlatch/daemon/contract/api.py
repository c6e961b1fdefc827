"""The OpenAPI document of the admin API."""

import re
from collections.abc import Mapping

from aiohttp import web

from heartlatch import __version__
from heartlatch.access.events import Payload
from heartlatch.daemon.contract.schemas import Schemas, shared_schemas
from heartlatch.daemon.web.api import ROUTES, recording
from heartlatch.daemon.web.api.answers import Refusal
from heartlatch.daemon.web.api.operations import OPERATIONS, Form
from heartlatch.daemon.web.console import logins

_FORMS: dict[Form, tuple[str, str, str]] = {  # the status, the media type and a description
    "json": ("200", "application/json", "The answer."),
    "lines": (
        "200",
        "application/x-ndjson",
        "One of these on each line. The last is the result or an error.",
    ),
    "feed": ("101", "application/json", "A WebSocket, on which the daemon sends these."),
    "file": ("200", "application/octet-stream", "A file to download."),
}


def openapi() -> Payload:
    """Return the document."""
    routes = [one for one in (*ROUTES, *recording.routes, *logins.routes) if isinstance(one, web.RouteDef)]
    declared = [OPERATIONS[route.handler] for route in routes]
    kinds = [Refusal, *(kind for one in declared for kind in (one.answer, one.body) if kind)]
    schemas, named = shared_schemas({kind: kind for kind in kinds})
    paths: dict[str, Payload] = {}
    for route in routes:
        path = re.sub(r":[^}]*}", "}", route.path)  # without the pattern of a parameter
        paths.setdefault(path, {})[route.method.lower()] = _operation(route, path, schemas)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "heartlatch's admin API",
            "version": __version__,
            "description": "docs/api.md explains these calls.",
        },
        "servers": [
            {"url": "http://127.0.0.1:8220", "description": "The console. The Unix socket needs no login."}
        ],
        "security": [{"token": []}, {"login": []}],
        "paths": paths,
        "components": {
            "schemas": named,
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer"},
                "login": {"type": "apiKey", "in": "cookie", "name": logins.COOKIE},
            },
        },
    }


def _operation(route: web.RouteDef, path: str, schemas: Mapping[object, Payload]) -> Payload:
    declared = OPERATIONS[route.handler]
    status, media, description = _FORMS[declared.form]
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)}", path)
    ]
    query = declared.query.model_json_schema(schema_generator=Schemas)["properties"]
    found: Payload = {
        "operationId": re.sub(r"\W+", "_", f"{route.method.lower()} {path.removeprefix('/api/')}").strip("_"),
        "summary": route.handler.__doc__,
        "x-roles": sorted(declared.roles),
        "parameters": in_path + [{"name": name, "in": "query", "schema": one} for name, one in query.items()],
        "responses": {
            status: {"description": description, "content": {media: {"schema": schemas[declared.answer]}}},
            "4XX": {
                "description": "A refusal.",
                "content": {"application/json": {"schema": schemas[Refusal]}},
            },
        },
    }
    if declared.body:
        body_media = "application/octet-stream" if declared.body is bytes else "application/json"
        found["requestBody"] = {
            "required": True,
            "content": {body_media: {"schema": schemas[declared.body]}},
        }
    if route.handler is logins.log_in:
        found["security"] = []
    return found

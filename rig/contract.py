"""Checking real traffic against the published documents. A key that they do not list is a failure too."""

import json
import re
from functools import cache

from jsonschema import Draft202012Validator

from rig.programs import ROOT

FOLDER = ROOT / "docs/contract"


def _closed(schema):
    if "properties" in schema and schema.get("type") == "object":
        schema.setdefault("additionalProperties", False)
    return schema


@cache
def document(name):
    return json.loads((FOLDER / name).read_text(), object_hook=_closed)


def _validate(value, schema, name):
    Draft202012Validator(schema | {"components": document(name)["components"]}).validate(value)


def _matches(template, text):
    return template and re.fullmatch(re.sub(r"{\w+}", "[^/]+", template), text)


def check_message(message):
    """Check a message that the daemon has published, and return the name of its channel."""
    asyncapi = document("asyncapi.json")
    [name] = [name for name, one in asyncapi["channels"].items() if _matches(one["address"], message.topic)]
    [kind] = asyncapi["channels"][name]["messages"]
    described, text = asyncapi["components"]["messages"][kind], message.payload.decode()
    value = text if described["contentType"] == "text/plain" else json.loads(text)
    _validate(value, described["payload"], "asyncapi.json")
    Draft202012Validator(document(f"{kind}.schema.json")).validate(value)
    assert message.qos == asyncapi["operations"][name]["bindings"]["mqtt"]["qos"]
    return name


def check_answer(method, path, status, values):
    """Check the JSON values of one answer of the admin API, and return the id of its operation."""
    paths = document("openapi.json")["paths"]
    [operation] = [one[method.lower()] for key, one in paths.items() if _matches(key, path.partition("?")[0])]
    [content] = operation["responses"]["4XX" if status >= 400 else str(status)]["content"].values()
    for value in values:
        _validate(value, content["schema"], "openapi.json")
    return operation["operationId"]

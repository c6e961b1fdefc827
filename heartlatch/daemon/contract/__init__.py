"""The documents that describe the MQTT topics and the admin API. They are made from the code's own types."""

from heartlatch.access.events import Payload
from heartlatch.daemon.contract.api import openapi
from heartlatch.daemon.contract.topics import asyncapi, json_schemas


def documents() -> dict[str, Payload]:
    """Return every document by the name of its file."""
    schemas = {f"{name}.schema.json": schema for name, schema in json_schemas().items()}
    return schemas | {"asyncapi.json": asyncapi(), "openapi.json": openapi()}

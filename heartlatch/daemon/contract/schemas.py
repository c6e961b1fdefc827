"""JSON Schemas of Python types, as AsyncAPI and OpenAPI documents hold them."""

from collections.abc import Hashable, Mapping
from typing import Any, override

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from heartlatch.access.events import Payload


class Schemas(GenerateJsonSchema):
    """Leaves out the titles of fields, which would only repeat their keys."""

    @override
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def shared_schemas[Key: Hashable](types: Mapping[Key, Any]) -> tuple[dict[Key, Payload], Payload]:
    """Return the schema of each type, and the named schemas for `components` to which they refer."""
    found, named = TypeAdapter.json_schemas(
        [(key, "validation", TypeAdapter(kind)) for key, kind in types.items()],
        ref_template="#/components/schemas/{model}",
        schema_generator=Schemas,
    )
    return {key: schema for (key, _), schema in found.items()}, named["$defs"]

"""The OpenAPI document: Litestar's, with the bodies that routes decode by themselves."""

from importlib import metadata
from typing import Annotated, Any

import msgspec
from litestar import Litestar, Router
from litestar.openapi import OpenAPIConfig

from agristream.api.calls import MAX_BATCH
from schemas.bodies import Failure

NO_KEY = "health"  # every other tag is the key that its routes need

_FAILURES = {
    "400": "A parameter or the body is wrong",
    "401": "The key is missing or unknown",
    "403": "This needs another key",
    "404": "There is no such thing",
    "409": "The models' present state does not allow it",
    "413": "The body or the batch is too large",
    "503": "Kafka or PostgreSQL is unavailable, or too many requests are waiting",
}
_FILE = {"schema": {"type": "string", "format": "binary"}}


def document(routers: list[Router]) -> dict[str, Any]:
    config = OpenAPIConfig(
        "agristream",
        metadata.version("agristream"),
        description="A route's tag is the key that it needs. The admin key opens them all.",
        use_handler_docstrings=True,
        operation_id_creator=lambda handler, *_: handler.handler_name,
    )
    app = Litestar(routers, openapi_config=config, logging_config=None)
    found: dict[str, Any] = app.openapi_schema.to_schema()
    components = found["components"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}

    def as_json(kind: Any) -> dict[str, Any]:
        (schema,), named = msgspec.json.schema_components(
            [kind], ref_template="#/components/schemas/{name}"
        )
        components["schemas"] |= named
        return {"application/json": {"schema": schema}}

    failure = as_json(Failure)
    for path, operations in found["paths"].items():
        for method, operation in operations.items():
            keyed = operation["tags"] != [NO_KEY]
            operation["security"] = [{"key": []}] if keyed else []
            operation["responses"] |= {
                status: {"description": meaning, "content": failure}
                for status, meaning in _FAILURES.items()
                if keyed or status == "503"
            }
            marks = app.route_handler_method_map[path][method.upper()].opt
            if kind := marks.get("batch_of"):
                batch = Annotated[list[kind], msgspec.Meta(max_length=MAX_BATCH)]  # type: ignore[valid-type]
                operation["requestBody"] = {"required": True, "content": as_json(kind | batch)}
            if files := dict.fromkeys(marks.get("files", ()), _FILE):
                operation["requestBody"] = {"required": True, "content": files}
                operation["responses"]["200"]["content"] |= files
    return found

"""Adds to the OpenAPI schema what every operation shares."""

from typing import Any

from chartsift.web.error_pages import CODES

ERROR = {
    "type": "object",
    "required": ["error"],
    "properties": {
        "error": {
            "type": "object",
            "required": ["code", "message", "fields"],
            "properties": {
                "code": {"type": "string", "enum": [*CODES.values(), "refused"]},
                "message": {"type": "string", "description": "The cause and what to do, for a person."},
                "fields": {"type": "object", "additionalProperties": {"type": "string"}},
            },
        }
    },
}
ERROR_RESPONSE = {
    "description": "Refused. Nothing changed.",
    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}},
}
IDEMPOTENCY_KEY = {
    "in": "header",
    "name": "Idempotency-Key",
    "schema": {"type": "string"},
    "description": "Any unique text. Within a day, a retry with the same key gets the first reply, and no more.",
}


def add_shared_parts(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    result["components"]["schemas"]["Error"] = ERROR
    for operations in result["paths"].values():
        for method, operation in operations.items():
            operation["responses"]["4XX"] = ERROR_RESPONSE
            if method != "get" and {} not in operation.get("security", []):
                operation.setdefault("parameters", []).append(IDEMPOTENCY_KEY)
    return result

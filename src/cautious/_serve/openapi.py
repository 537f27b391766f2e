"""What /openapi.json says beyond what FastAPI can see: the bodies of requests, and the token.

Which bodies are valid depends on the served model, so the document is made anew for each request.
"""

import copy
from typing import Any

from pydantic import TypeAdapter

from .._active.store.inputs import InputFormat
from .schemas import ErrorResponse, LabelBody, RowBody, one_or_many

_REFERENCE = "#/components/schemas/{model}"
_ERROR_CONTENT = {
    "application/json": {"schema": {"$ref": _REFERENCE.format(model="ErrorResponse")}}
}
ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "The request is refused", "content": _ERROR_CONTENT},
    "5XX": {"description": "The service cannot store it", "content": _ERROR_CONTENT},
}
#: The type of the body that is posted to each path.
_REQUEST_BODIES = {"/decide": one_or_many(RowBody), "/labels": one_or_many(LabelBody)}


def completed(
    document: dict[str, Any], input_format: InputFormat, *, is_multilabel: bool, has_token: bool
) -> dict[str, Any]:
    """Return FastAPI's document with the rest."""
    document = copy.deepcopy(document)
    schemas = document["components"]["schemas"]
    schemas["ErrorResponse"] = TypeAdapter(ErrorResponse).json_schema()
    for path, body_type in _REQUEST_BODIES.items():
        schema = TypeAdapter(body_type).json_schema(ref_template=_REFERENCE)
        schemas |= schema.pop("$defs")
        content = {"application/json": {"schema": schema}}
        document["paths"][path]["post"]["requestBody"] = {"content": content, "required": True}

    record, label = schemas["RecordBody"], schemas["LabelBody"]
    id_schema = schemas["TextBody"]["properties"]["id"]
    record["properties"] = {"id": id_schema}
    record["anyOf"] = _readable_rows(input_format)
    by_id_alone = {
        "required": ["id"],
        "properties": {"id": {"not": {"type": "null"}}},
        "propertyNames": {"enum": list(label["properties"])},
    }
    label["anyOf"] = [by_id_alone, *record["anyOf"]]
    if not is_multilabel:
        label["properties"]["label"]["not"] = {"type": "array"}

    if has_token:
        bearer = {"type": "http", "scheme": "bearer"}
        document["components"]["securitySchemes"] = {"HTTPBearer": bearer}
        document["security"] = [{"HTTPBearer": []}]
        document["paths"]["/health"]["get"]["security"] = []
    return document


def _readable_rows(input_format: InputFormat) -> list[dict[str, Any]]:
    """Return schemas, of which a row must meet one for the model to read anything of it."""
    if input_format.columns:
        return [{"required": [str(name)]} for name in input_format.columns]
    with_text = {"required": ["text"], "properties": {"text": {"type": "string"}}}
    own_keys = ["text", *LabelBody.model_fields.keys() - {"record"}]
    with_any_field = {"not": {"propertyNames": {"enum": sorted(own_keys)}}}
    return [with_text, with_any_field] if input_format.is_undecided else [with_text]

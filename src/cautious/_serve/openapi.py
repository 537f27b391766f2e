"""What /openapi.json says beyond what FastAPI can see: the bodies of requests, and the token.

Which bodies are valid depends on the served model, so the document is made anew for each request.
"""

import copy
from typing import Any

from pydantic import TypeAdapter

from .._active.store.inputs import InputFormat
from .schemas import MAX_FIELDS, MAX_ITEMS, ErrorResponse, LabelBody, RowBody, one_or_many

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
    lists = _list_fields(input_format, record["additionalProperties"])
    record["properties"] = lists | {"id": id_schema}
    record["anyOf"] = _readable_rows(input_format)
    by_id_alone = {
        "required": ["id"],
        "properties": {"id": {"not": {"type": "null"}}},
        "propertyNames": {"enum": list(label["properties"])},
    }
    label["anyOf"] = [by_id_alone, *record["anyOf"]]
    label["properties"] = lists | label["properties"]
    if input_format.time_column is not None:
        _keep_to_events(document)
    if not is_multilabel:
        label["properties"]["label"]["not"] = {"type": "array"}

    if has_token:
        bearer = {"type": "http", "scheme": "bearer"}
        document["components"]["securitySchemes"] = {"HTTPBearer": bearer}
        document["security"] = [{"HTTPBearer": []}]
        document["paths"]["/health"]["get"]["security"] = []
    return document


def _list_fields(input_format: InputFormat, scalar: dict[str, Any]) -> dict[str, Any]:
    """Return the schemas of the fields that may hold a list, given that of any other field."""
    key = {"anyOf": [scalar, {"type": "array", "items": scalar, "maxItems": MAX_FIELDS}]}
    fields: dict[str, Any] = {str(name): key for name in input_format.keys}
    for name, length in input_format.vectors.items():
        fields[str(name)] = {
            "description": "A vector: a list of numbers, or such a list written as a string",
            "type": ["array", "string", "null"],
            "items": {"type": ["number", "null"]},
            "minItems": length,
            "maxItems": length,
        }
    return fields


def _keep_to_events(document: dict[str, Any]) -> None:
    """Leave out what a model of events refuses: a bare text, a label without an id, and a pool."""
    schemas, paths = document["components"]["schemas"], document["paths"]
    del schemas["TextBody"]
    record = {"$ref": _REFERENCE.format(model="RecordBody")}
    records = {"type": "array", "items": record, "maxItems": MAX_ITEMS}
    content = paths["/decide"]["post"]["requestBody"]["content"]
    content["application/json"]["schema"] = {"anyOf": [record, records]}
    schemas["RecordBody"]["description"] = 'The fields of an event, and any "id".'
    label = schemas["LabelBody"]
    label["description"] = "A verdict on the event that has an id."
    label["required"] = ["id", "label"]
    label["properties"]["id"]["not"] = {"type": "null"}
    export = paths["/export"]["get"]
    export["description"] = "Every stored verdict with its event."
    export["parameters"] = [item for item in export["parameters"] if item["name"] != "rows"]


def _readable_rows(input_format: InputFormat) -> list[dict[str, Any]]:
    """Return schemas, of which a row must meet one for the model to read anything of it."""
    if input_format.time_column is not None:
        name = str(input_format.time_column)
        return [{"required": [name], "properties": {name: {"type": ["string", "number"]}}}]
    if input_format.columns:
        return [{"required": [str(name)]} for name in input_format.columns]
    with_text = {"required": ["text"], "properties": {"text": {"type": "string"}}}
    own_keys = ["text", *LabelBody.model_fields.keys() - {"record"}]
    with_any_field = {"not": {"propertyNames": {"enum": sorted(own_keys)}}}
    return [with_text, with_any_field] if input_format.is_undecided else [with_text]

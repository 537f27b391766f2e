"""What the routes take and give, for /openapi.json. `bodies` does the checking."""

from typing import Any

from ..kernels._thresholds import REASONS
from .bodies import LONGEST_ID, MOST_FIELDS, MOST_ITEMS


def _object(required: list[str] | None = None, **properties: Any) -> dict[str, Any]:
    required = [*properties] if required is None else required
    return {"type": "object", "properties": properties, "required": required}


def _of(*types: str, about: str = "") -> dict[str, Any]:
    return {"type": [*types] if types[1:] else types[0]} | ({"description": about} if about else {})


def _list(item: Any) -> dict[str, Any]:
    return {"type": "array", "items": item}


def _one_or_many(item: Any) -> dict[str, Any]:
    return {"oneOf": [item, _list(item) | {"maxItems": MOST_ITEMS}]}


def _route(takes: Any, gives: Any) -> dict[str, Any]:
    def holding(schema: Any, **others: Any) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schema}}, **others}

    failure = holding(_object(detail=_STRING), description="A refusal, which names its cause")
    responses = {"200": holding(gives), "4XX": failure, "5XX": failure}
    body = {"requestBody": holding(takes, required=True)} if takes else {}
    return {"openapi_extra": {"responses": responses} | body}


_STRING, _FLAG, _COUNT = _of("string"), _of("boolean"), _of("integer")
_CLASS, _SHARE = _of("string", "integer", "boolean"), _of("number", "null")
_LABEL = {"oneOf": [_CLASS, _list(_CLASS)], "description": "For a tagger, a list of tags"}
_FIELDS = {
    "additionalProperties": _of("string", "number", "boolean", "null"),
    "maxProperties": MOST_FIELDS,
}
_GUESS = {
    "id": _STRING,
    "label": {"oneOf": [_LABEL, _of("null")]},
    "confidence": _of("number"),
    "reason": {"enum": [*REASONS]},
    "shortlist": _list(_CLASS),
}
_GIVEN = _object(
    ["label"],
    id=_of("string", "integer", about="Of a decision, or your own") | {"maxLength": LONGEST_ID},
    text=_STRING,
    label=_LABEL,
    volunteered=_of("boolean", about="It is sent because of the guess, so it is no fair check"),
)
_RESULT = _object(id=_STRING, result={"enum": ["learned", "corrected", "unchanged", "removed"]})

DECIDE = _route(
    _one_or_many(_object([], text=_STRING) | _FIELDS),
    _one_or_many(_object(None, **_GUESS, abstain=_FLAG, ask=_FLAG)),
)
LABELS = _route(_one_or_many(_GIVEN | _FIELDS), _one_or_many(_RESULT))
UNDO = _route(None, _RESULT)
QUESTIONS = _route(
    None,
    _list(
        _object(
            None,
            **_GUESS,
            text=_STRING,
            record=_of("object", "null"),
            asked={"enum": ["picked", "drawn", "sought"]},
        )
    ),
)
STATUS = _route(
    None,
    _object(
        None,
        **dict.fromkeys(("n_learned", "n_decided", "n_answered", "n_asked", "n_classes"), _COUNT),
        **dict.fromkeys(("coverage", "error", "max_error"), _SHARE),
        error_interval=_list(_of("number")),
        queue=_COUNT,
        relearning=_FLAG,
        pool=_of("object", "null"),
    ),
)

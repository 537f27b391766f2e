"""The bodies of requests and responses. /openapi.json is generated from these types.

Requests are pydantic models. They are validated by `parse_rows` and `parse_labels`, and not by
FastAPI, because what is valid depends on the served model, and because an error has a status of
its own and a single sentence. Responses are typed dictionaries, which cost nothing to build.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    NoReturn,
    NotRequired,
    Self,
    TypeAlias,
    TypeVar,
)

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    RootModel,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypedDict  # pydantic refuses that of `typing` before Python 3.12

from .._active.questions import Sampling
from .._active.store.answers import Source
from .._active.store.inputs import InputFormat
from .._active.store.labelled_model import GivenLabel, LabelResult
from .._io.column_types import with_names
from .._io.table import LONGEST_NAME, clean_label, listed, quoted
from .._io.vectors import as_matrix
from .._utils.times import seconds_since_1970
from ..kernels._checks import MAX_VALUE
from ..kernels._thresholds import REASONS

# These limits bound the time for which one request can hold up the others.
MAX_BODY_BYTES = 2**22
MAX_ITEMS = 1000
MAX_FIELDS = 1000  # of a record, and as many tags
MAX_ID_LENGTH = 200

TOO_DEEP = "is nested too deeply: a field holds a string, a number, true, false or null"
_BAD_ID = f'"id" must be a string of 1 to {MAX_ID_LENGTH} characters, or an integer'
_BAD_ANNOTATOR = f'"annotator" must be a name of 1 to {MAX_ID_LENGTH} printable characters'
_BAD_CLASS = (
    f"a label must be a string of 1 to {LONGEST_NAME:,} characters, an integer of 64 bits, "
    "true or false"
)
#: The keys of a label that are not fields of its record.
_LABEL_KEYS = frozenset({"id", "label", "volunteered", "annotator"})

_Item = TypeVar("_Item")


class HTTPError(ValueError):
    """What is wrong with a request. It becomes a response with this status and this message."""

    def __init__(self, message: str, status: int = 422) -> None:
        super().__init__(message)
        self.status = status


# The values in a request.


def _or_else(message: str) -> WrapValidator:
    """Return an annotation that puts one sentence in place of pydantic's errors for a type."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise HTTPError(message) from None

    return WrapValidator(validate)


def parse_id(id: str | int) -> str:
    """Return an id, from a body or a path, as a string."""
    text = str(id)
    if not 0 < len(text) <= MAX_ID_LENGTH:
        raise HTTPError(_BAD_ID)
    if not text.isprintable():
        raise HTTPError('"id" must be printable')
    return text


def parse_annotator(name: str) -> str:
    name = clean_label(name)
    if not (0 < len(name) <= MAX_ID_LENGTH and name.isprintable()):
        raise HTTPError(_BAD_ANNOTATOR)
    return name


def parse_time(text: str) -> float:
    try:
        return seconds_since_1970(text)
    except ValueError as error:
        raise HTTPError(f'"since" {error}') from None


def _whole_float_as_int(value: Any) -> Any:
    return int(value) if type(value) is float and value.is_integer() else value


def _check_class_name(name: str) -> str:
    """Check its length once it is cleaned. pydantic's own check would refuse a lone surrogate."""
    if not 0 < len(clean_label(name)) <= LONGEST_NAME:
        raise HTTPError(_BAD_CLASS)
    return name


_Id: TypeAlias = Annotated[
    StrictStr | StrictInt,
    _or_else(_BAD_ID),
    AfterValidator(parse_id),
    BeforeValidator(_whole_float_as_int),
    Field(json_schema_extra={"minLength": 1, "maxLength": MAX_ID_LENGTH}),
]
_Annotator: TypeAlias = Annotated[
    StrictStr,
    _or_else(_BAD_ANNOTATOR),
    AfterValidator(parse_annotator),
    Field(json_schema_extra={"minLength": 1, "maxLength": MAX_ID_LENGTH}),
]
_Class: TypeAlias = Annotated[
    Annotated[StrictStr, AfterValidator(_check_class_name)]
    | Annotated[StrictInt, Field(gt=-(2**63), lt=2**63)]
    | StrictBool,
    BeforeValidator(_whole_float_as_int),
    _or_else(_BAD_CLASS),
]
_FieldValue: TypeAlias = (
    StrictStr
    | StrictBool
    | Annotated[StrictInt, Field(ge=-int(MAX_VALUE), le=int(MAX_VALUE))]
    | Annotated[StrictFloat, Field(ge=-MAX_VALUE, le=MAX_VALUE, allow_inf_nan=False)]
    | None
)
_KEY_LIST = TypeAdapter[Any](Annotated[list[_FieldValue], Field(max_length=MAX_FIELDS)])


# Requests.


class _Context(NamedTuple):
    """What validation needs to know about the served model and the route."""

    ignored_keys: frozenset[str]  # which are not fields of a record
    vectors: Mapping[Any, int]  # the lengths of the fields that may hold a list of numbers
    keys: Collection[Any]  # the fields of an event that may hold a list of values
    is_multilabel: bool = False


def _context(info: ValidationInfo) -> _Context:
    assert isinstance(info.context, _Context)
    return info.context


def _check_is_object(item: Any) -> None:
    if type(item) is list:
        raise HTTPError(f"the body {TOO_DEEP}")
    if type(item) is not dict:
        raise HTTPError('give an object, such as {"text": "..."}, or a list of them')
    if len(item) > MAX_FIELDS:
        raise HTTPError(f"the record has {len(item):,} fields; the limit is {MAX_FIELDS:,}", 413)


def _take_vectors(fields: dict[str, Any], lengths: Mapping[Any, int]) -> dict[str, Any]:
    """Remove a model's vectors from a record's fields, and return them as lists of numbers."""
    if not lengths:
        return {}
    vectors = {}
    for name, given_name in with_names({name: name for name in fields}, lengths).items():
        if name in lengths:
            try:
                vector = as_matrix([fields.pop(given_name)], name, lengths[name])[0].tolist()
            except ValueError as error:
                raise HTTPError(str(error)) from None
            numbers = [number if number == number else None for number in vector]
            vectors[name] = None if set(numbers) == {None} else numbers
    return vectors


def _take_key_lists(fields: dict[str, Any], keys: Collection[Any]) -> dict[str, Any]:
    """Remove the keys that hold lists from a record's fields, and return them."""
    lists = {}
    for name, given_name in with_names({name: name for name in fields}, keys).items():
        if name in keys and type(fields[given_name]) is list:
            try:
                lists[given_name] = _KEY_LIST.validate_python(fields.pop(given_name))
            except ValidationError:
                raise HTTPError(
                    f"the key {quoted(name)} may hold a list of up to {MAX_FIELDS:,} strings or "
                    "numbers"
                ) from None
    return lists


class TextBody(BaseModel):
    """A text."""

    model_config = ConfigDict(extra="forbid")

    text: StrictStr
    id: _Id | None = Field(default=None, description="Your own, which makes a retry safe")

    @property
    def x(self) -> str:
        return self.text


class RecordBody(RootModel[dict[str, _FieldValue]]):
    """The fields of a record, and any "id". A model of texts reads only the field "text"."""

    model_config = ConfigDict(json_schema_extra={"maxProperties": MAX_FIELDS})

    @model_validator(mode="wrap")
    @classmethod
    def _validate_fields(
        cls, item: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Self:
        _check_is_object(item)
        ignored_keys = _context(info).ignored_keys
        fields = {name: value for name, value in item.items() if name not in ignored_keys}
        lists = _take_vectors(fields, _context(info).vectors)
        if keys := _context(info).keys:
            lists |= _take_key_lists(fields, keys)
        try:
            record = handler(fields)
        except ValidationError as error:
            invalid = error.errors()[0]["input"]
            # The error's own record of the name would have lost any lone surrogate.
            name = next(name for name, value in fields.items() if value is invalid)
            field = f"the field {quoted(name)}"
            if type(invalid) in (list, dict):
                raise HTTPError(f"{field} {TOO_DEEP}") from None
            raise HTTPError(f"{field} is NaN, or over the limit of {MAX_VALUE:g}") from None
        record.root.update(lists)
        return record

    @property
    def x(self) -> Any:
        """The text if there is nothing else, and otherwise the fields."""
        is_text = len(self.root) == 1 and type(self.root.get("text")) is str
        return self.root["text"] if is_text else self.root


def _allow_record_fields(schema: dict[str, Any]) -> None:
    record_schema = RecordBody.model_json_schema()
    for key in "additionalProperties", "maxProperties":
        schema[key] = record_schema[key]


class LabelBody(BaseModel):
    """A label, with an id, with a "text" or the fields of a record, or with both."""

    model_config = ConfigDict(json_schema_extra=_allow_record_fields)

    record: SkipJsonSchema[RecordBody]  # in the JSON, its fields lie beside the keys below
    id: _Id | None = Field(default=None, description="That of a decision, or one of your own")
    annotator: _Annotator | None = Field(default=None, description="Who gave the label")
    volunteered: Annotated[StrictBool, _or_else('"volunteered" must be true or false')] = Field(
        default=False,
        description="It is sent because of the prediction, as a complaint is",
    )
    label: _Class | list[_Class] = Field(description="For a tagger, a list of tags")

    @model_validator(mode="before")
    @classmethod
    def _separate_record(cls, item: Any, info: ValidationInfo) -> dict[str, Any]:
        _check_is_object(item)
        if item.get("id") is None and item.keys() <= _LABEL_KEYS:
            raise HTTPError(
                'give the "id" of a decision, or else a text or record, with the "label"'
            )
        # A missing label is treated as a null one, which has a message of its own.
        own_keys = _context(info).ignored_keys & item.keys()
        return {"label": None, "record": item} | {key: item[key] for key in own_keys}

    @field_validator("label", mode="before")
    @classmethod
    def _match_model(cls, label: Any, info: ValidationInfo) -> Any:
        """Return a list for a tagger, and a single class for any other model."""
        if label is None:
            raise HTTPError('"label" is missing; DELETE /labels/{id} takes one back')
        if not _context(info).is_multilabel:
            if type(label) is list:
                raise HTTPError(
                    '"label" is a list, but the model gives one class; for texts, --tags makes a '
                    "tagger"
                )
            return label
        tags = label if type(label) is list else [label]
        if len(tags) > MAX_FIELDS:
            raise HTTPError(f"there are {len(tags):,} tags; the limit is {MAX_FIELDS:,}", 413)
        return tags

    @property
    def given(self) -> GivenLabel:
        x = self.record.x if self.record.root else None
        id = None if self.id is None else str(self.id)
        return GivenLabel(self.label, id, x, self.annotator, self.volunteered)


RowBody: TypeAlias = Annotated[TextBody | RecordBody, Field(union_mode="left_to_right")]

_ROWS = TypeAdapter(list[RowBody])
_IDS: TypeAdapter[list[Any]] = TypeAdapter(list[_Id | None])
_LABELS = TypeAdapter(list[LabelBody])


def one_or_many(item_type: Any) -> Any:
    """Return the type of a body that is one item, or a list of them."""
    return item_type | Annotated[list[item_type], Field(max_length=MAX_ITEMS)]


def parse_rows(body: Any, input_format: InputFormat) -> tuple[list[Any], list[str | None]]:
    """Return the texts or records in the JSON of a request to /decide, and any ids of theirs."""
    # A client may send a labelled row as it is, unless the model reads a column of such a name.
    context = _Context(
        _LABEL_KEYS.difference(input_format.columns or ()), input_format.vectors, input_format.keys
    )
    X = [row.x for row in _validate(_ROWS, body, context)]
    _check_readable(X, input_format, body)
    ids = [item.get("id") for item in (body if type(body) is list else [body])]
    if "id" not in context.ignored_keys or ids.count(None) == len(ids):
        return X, [None] * len(X)
    return X, _validate(_IDS, body, context, ids)


def parse_labels(body: Any, input_format: InputFormat, *, is_multilabel: bool) -> list[GivenLabel]:
    """Return the labels in the JSON of a request to /labels."""
    keys = _LABEL_KEYS - {"annotator"}.intersection(input_format.columns or ())
    context = _Context(keys, input_format.vectors, input_format.keys, is_multilabel)
    labels = [item.given for item in _validate(_LABELS, body, context)]
    _check_readable([label.x for label in labels], input_format, body)
    return labels


def _validate(
    adapter: TypeAdapter[list[_Item]], body: Any, context: _Context, items: Any = None
) -> list[_Item]:
    """Return the items of a body, which is one item or a list. Raise the first one's error.

    If `items` has a part of each, those are validated instead.
    """
    if items is None:
        items = body if type(body) is list else [body]
    if len(items) > MAX_ITEMS:
        raise HTTPError(f"the batch has {len(items):,} items; the limit is {MAX_ITEMS:,}", 413)
    try:
        return adapter.validate_python(items, context=context)
    except ValidationError as error:
        # Every invalid item has an HTTPError. The other errors are of a union's other members.
        for detail in error.errors():
            cause = detail.get("ctx", {}).get("error")
            if isinstance(cause, HTTPError):
                _reject_item(body, int(detail["loc"][0]), str(cause), cause.status)
        raise


def _check_readable(X: Sequence[Any], input_format: InputFormat, body: Any) -> None:
    """Reject any row of which the model would read nothing. None stands for no row."""
    columns = input_format.columns
    time_column = input_format.time_column
    for position, x in enumerate(X):
        if x is None or (type(x) is str and not columns):
            continue
        fields = {"text": x} if type(x) is str else with_names(x, columns or ())
        if time_column is not None and fields.get(time_column) is None:
            _reject_item(
                body, position, f"the event has no time in the field {quoted(time_column)}"
            )
        if columns:
            if columns.keys().isdisjoint(fields):
                problem = f"the model reads records, with the fields {listed(list(columns))}"
                _reject_item(body, position, problem)
            continue
        may_be_record = input_format.is_undecided and bool(fields.keys() - {"text"})
        if not may_be_record and type(fields.get("text")) is not str:
            _reject_item(body, position, 'the model reads texts, so give the field "text" a string')


def _reject_item(body: Any, position: int, problem: str, status: int = 422) -> NoReturn:
    message = f"item {position}: {problem}" if type(body) is list else problem
    raise HTTPError(message, status) from None


# Responses.

_PredictedClass: TypeAlias = str | int | bool
_PredictedLabel: TypeAlias = Annotated[
    _PredictedClass | list[_PredictedClass] | None,
    Field(description="For a tagger, a list of tags"),
]
_Reason: TypeAlias = Annotated[str | None, Field(json_schema_extra={"enum": list(REASONS)})]


class DecisionResponse(TypedDict):
    """A prediction, whether the model abstains on it, and whether it asks for the label."""

    id: str
    label: _PredictedLabel
    confidence: float
    abstain: bool
    reason: _Reason
    ask: bool
    shortlist: list[_PredictedClass]
    source: NotRequired[Annotated[Source, Field(description="Only where there is a teacher")]]


class LabelResponse(TypedDict):
    """What became of a label."""

    id: str
    result: LabelResult


class QuestionResponse(TypedDict):
    """A row that awaits review, with the model's present prediction."""

    id: str
    text: str
    record: dict[str, Any] | None
    label: _PredictedLabel
    confidence: float
    reason: _Reason
    asked: Sampling
    shortlist: list[_PredictedClass]


_Risk: TypeAlias = Annotated[
    float,
    Field(
        description="The probability of the class that max_miss names, or else of any class but "
        "the commonest"
    ),
]


class EventDecisionResponse(TypedDict):
    """An event's prediction, whether the model abstains on it, and whether it awaits review."""

    id: str
    label: _PredictedClass
    confidence: float
    abstain: bool
    reason: _Reason
    ask: bool
    risk: _Risk


class EvidenceResponse(TypedDict):
    """A reason that raises the risk, or lowers it if its weight is negative."""

    text: str
    weight: float


class CaseResponse(TypedDict):
    """An event that awaits review, with the prediction and the reasons that it had on arrival."""

    id: str
    record: dict[str, Any]
    label: _PredictedClass
    confidence: float
    reason: _Reason
    asked: Sampling
    risk: _Risk
    evidence: list[EvidenceResponse]


class PoolStatus(TypedDict):
    """The unlabelled and the uncertain rows, and the recent random samples and their mistakes."""

    n_open: int
    n_doubtful: int
    n_checked: int
    n_wrong: int


class TeacherStatus(TypedDict):
    """The calls and tokens since the start, and the bound over all decisions with this teacher."""

    name: str
    n_calls: int
    n_input_tokens: int
    n_output_tokens: int
    model_share: Annotated[float, Field(description="Of the decisions, those that saved a call")]
    disagreement: Annotated[
        float, Field(description="At most this share differs from the teacher. It is not the error")
    ]
    max_disagreement: float


class StatusResponse(TypedDict):
    """Counts since the start, and the coverage and estimated error of recent decisions."""

    n_learned: int
    n_decided: int
    n_answered: int
    n_asked: int
    n_classes: int
    coverage: float | None
    error: Annotated[float | None, Field(description="It is null while it is not known")]
    error_interval: tuple[float, float]
    n_samples: int
    max_error: float | None
    queue: int
    relearning: bool
    warnings: list[str]
    pool: PoolStatus | None
    teacher: NotRequired[TeacherStatus]


class RecordResponse(TypedDict):
    """A text or record that the service holds, with its label if it has one."""

    id: str
    text: str
    record: dict[str, Any] | None
    label: _PredictedLabel
    annotator: str | None


class ErasureResponse(TypedDict):
    """A record that no file holds any more."""

    id: str
    result: Literal["erased"]
    warning: str | None


class HealthResponse(TypedDict):
    """A degraded service goes on answering, but refuses labels for the cause in `detail`."""

    status: Literal["ok", "degraded"]
    detail: NotRequired[str]


class ErrorResponse(TypedDict):
    """An error, with its cause."""

    detail: str

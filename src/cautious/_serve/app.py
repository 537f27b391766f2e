"""The routes: the documented API, those that the page uses, and the page's files."""

import asyncio
import io
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from importlib.resources import files
from types import GenericAlias
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

from .._active.store.errors import StoreError
from .._active.store.export import omission_warning, write_labels
from .._active.store.inputs import text_of
from .._io.delimited import CsvWriter
from .._io.json_lines import JsonLinesWriter
from .._io.outputs import Results, Writer
from .._version import __version__
from .middleware import Access, FastJSONResponse, SecurityMiddleware, error_response, read_json
from .monitoring import (
    current_status,
    find_novel_clusters,
    find_suspect_labels,
    overview_figures,
    prometheus_metrics,
    storage_problem,
)
from .openapi import ERROR_RESPONSES, completed
from .review_queue import ReviewQueue, list_questions
from .schemas import (
    MAX_ITEMS,
    ErasureResponse,
    HealthResponse,
    HTTPError,
    LabelResponse,
    RecordResponse,
    StatusResponse,
    one_or_many,
    parse_annotator,
    parse_id,
    parse_labels,
    parse_rows,
    parse_time,
)
from .server import BackgroundTasks
from .service import Service
from .text_service import TextService

#: Not from `mimetypes`, which on Windows takes them from the registry.
_PAGE_MEDIA_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}
_EXPORT_MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "jsonl": "application/x-ndjson"}
_REFUSALS = HTTPError, StoreError, sqlite3.OperationalError

_Endpoint = Callable[[Request], Awaitable[Response]]


def create_app(service: Service, access: Access) -> ASGIApp:
    tasks = BackgroundTasks(service)
    # FastAPI's own pages of documentation load their scripts from another site.
    app = FastAPI(
        title="cautious",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=tasks.lifespan,
        # A trace would carry a customer's id or text, from the URL, out of reach of erasure.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    for kind in *_REFUSALS, RequestValidationError:
        app.add_exception_handler(kind, _handle_error)
    app.add_exception_handler(405, _handle_other_method)
    decide = _add_decide_route(app, service)
    _add_label_routes(app, service, tasks)
    _add_record_routes(app, service)
    _add_status_routes(app, service)
    _add_review_routes(app, service)
    _add_public_routes(app, service)
    of_routes = app.openapi
    app.openapi = lambda: completed(  # type: ignore[method-assign]
        of_routes(),
        service.manager.input_format,
        is_multilabel=service.is_multilabel,
        has_token=access.token is not None,
    )
    return SecurityMiddleware(_with_shortcut(app, "/decide", decide), access)


def _with_shortcut(app: ASGIApp, path: str, endpoint: _Endpoint) -> ASGIApp:
    """Return an application that takes a POST to one of its routes straight to the endpoint.

    FastAPI's middleware, routing and search for parameters take longer than a decision does.
    """

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or scope["path"] != path:
            await app(scope, receive, send)
            return
        try:
            response = await endpoint(Request(scope, receive))
        except _REFUSALS as error:
            response = error_response(error)
        await response(scope, receive, send)

    return dispatch


async def _handle_error(_request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):  # of a query, in the form of every other error
        first = error.errors()[0]
        error = HTTPError(f"{first['loc'][-1]}: {first['msg']}")
    return error_response(error)


async def _handle_other_method(request: Request, _error: Exception) -> Response:
    """Starlette would name the methods of only the first route with this path."""
    routes = [
        route for route in request.app.routes if route.matches(request.scope)[0] != Match.NONE
    ]
    methods = sorted({method for route in routes for method in route.methods})
    response = error_response(HTTPError(f"this path takes {' and '.join(methods)}", 405))
    response.headers["allow"] = ", ".join(methods)
    return response


def _text_service(service: Service, wanted: str) -> TextService:
    """Return the service, or refuse a request for something that only texts have."""
    if not isinstance(service, TextService):
        raise HTTPError(f"{wanted} needs a model of texts, and this is one of {service.takes}", 404)
    return service


def _respond_in_kind(body: Any, results: Sequence[Any]) -> Response:
    """Respond with a list to a body that was a list, and else with its one result."""
    return FastJSONResponse(results if type(body) is list else results[0])


# The docstrings of the documented routes go into /openapi.json.


def _add_decide_route(app: FastAPI, service: Service) -> _Endpoint:
    response_type = one_or_many(service.decision_type)

    @app.post("/decide", response_model=response_type, responses=ERROR_RESPONSES)
    async def decide(request: Request) -> Response:
        """Predict the label of a text or record, or of each in a list."""
        body = await read_json(request)
        X, ids = parse_rows(body, service.manager.input_format)
        return _respond_in_kind(body, await service.decide(X, ids))

    return decide


def _add_label_routes(app: FastAPI, service: Service, tasks: BackgroundTasks) -> None:
    labelled, manager = service.labelled, service.manager

    @app.post("/labels", response_model=one_or_many(LabelResponse), responses=ERROR_RESPONSES)
    async def labels(request: Request) -> Response:
        """Give or correct labels: all of a list, or none. Success means that they are on disk."""
        body = await read_json(request)
        given = parse_labels(body, manager.input_format, is_multilabel=service.is_multilabel)
        results = await labelled.give(given)
        service.note_labels(len(results))
        if any(result == "corrected" for _, result in results):
            await tasks.wait_for_relearning()
        return _respond_in_kind(
            body, [LabelResponse(id=id, result=result) for id, result in results]
        )

    @app.delete("/labels", response_model=list[LabelResponse], responses=ERROR_RESPONSES)
    async def undo_all(
        request: Request, annotator: str | None = None, since: str | None = None
    ) -> Response:
        """Withdraw the labels of one annotator, those since a time, or those that are both."""
        # A misspelt name would widen what is withdrawn.
        if request.query_params.keys() - {"annotator", "since"} or not request.query_params:
            raise HTTPError("say which labels, by annotator=NAME, since=TIME or both, and no more")
        name = None if annotator is None else parse_annotator(annotator)
        start = None if since is None else parse_time(since)
        ids = await labelled.withdraw_all(name, start)
        service.note_labels(len(ids))
        await tasks.wait_for_relearning()
        return FastJSONResponse([LabelResponse(id=id, result="removed") for id in ids])

    @app.delete("/labels/{id:path}", response_model=LabelResponse, responses=ERROR_RESPONSES)
    async def undo(id: str) -> Response:
        """Withdraw a label, as if it had never been given."""
        await labelled.withdraw([parse_id(id)])
        service.note_labels(1)
        await tasks.wait_for_relearning()
        return FastJSONResponse(LabelResponse(id=id, result="removed"))

    questions_type = GenericAlias(list, service.question_type)

    @app.get("/questions", response_model=questions_type, responses=ERROR_RESPONSES)
    async def questions(limit: Annotated[int, Query(ge=1, le=MAX_ITEMS)] = MAX_ITEMS) -> Response:
        """The review queue, in the order in which to label it."""
        return FastJSONResponse(await list_questions(service, limit))


def _add_record_routes(app: FastAPI, service: Service) -> None:
    labelled = service.labelled

    @app.get("/records", response_model=list[RecordResponse], responses=ERROR_RESPONSES)
    async def records(
        contains: str = "", limit: Annotated[int, Query(ge=1, le=MAX_ITEMS)] = MAX_ITEMS
    ) -> Response:
        """The first texts and records that contain something, or whose ids do, in any case."""
        responses = [
            RecordResponse(
                id=record.id,
                text=text_of(record.x),
                record=None if type(record.x) is str else record.x,
                label=record.label,
                annotator=record.annotator,
            )
            for record in await labelled.find(contains, limit)
        ]
        return FastJSONResponse(responses)

    @app.delete("/records/{id:path}", response_model=ErasureResponse, responses=ERROR_RESPONSES)
    async def erase(id: str) -> Response:
        """Erase a text or record, with its label. Success means that no file holds it any more."""
        warning = await labelled.erase([parse_id(id)])
        try:
            await labelled.finish_erasing()
        except (OSError, sqlite3.OperationalError) as error:
            problem = "the record is deleted, but may stay in the files until they can be rewritten"
            raise HTTPError(f"{problem}: {error}", 503) from None
        return FastJSONResponse(ErasureResponse(id=id, result="erased", warning=warning))

    content: Any = {media_type.partition(";")[0]: {} for media_type in _EXPORT_MEDIA_TYPES.values()}

    @app.get(
        "/export",
        response_class=Response,
        responses={200: {"content": content}, **ERROR_RESPONSES},
    )
    async def export(
        format: Literal["csv", "jsonl"] = "csv", rows: Literal["labels", "pool"] = "labels"
    ) -> Response:
        """Every stored label with its text, or every row of the pool with a label or a prediction.

        The header Warning says if the model was first trained on labels that are not stored.
        """
        headers = {"content-disposition": f'attachment; filename="{rows}.{format}"'}
        media_type = _EXPORT_MEDIA_TYPES[format]
        buffer = io.BytesIO()
        writer = CsvWriter(buffer, "") if format == "csv" else JsonLinesWriter(buffer, "")
        if rows == "pool":
            await _write_pool(_text_service(service, "a pool"), Results(writer, buffer))
            return Response(buffer.getvalue(), headers=headers, media_type=media_type)
        if n_unstored := labelled.n_unstored:
            headers["warning"] = f'199 cautious "{omission_warning(n_unstored)}"'
        chunks = _label_chunks(service, writer, buffer)
        return StreamingResponse(chunks, headers=headers, media_type=media_type)


async def _label_chunks(
    service: Service, writer: Writer, buffer: io.BytesIO
) -> AsyncIterator[bytes]:
    for _ in write_labels(service.tables.labels, writer):
        yield buffer.getvalue()
        buffer.seek(0)
        buffer.truncate()
        await asyncio.sleep(0)
    yield buffer.getvalue()


async def _write_pool(service: TextService, results: Results) -> None:
    """Write what `cautious label --keep -o` would."""
    pool = service.pool
    if pool is None:
        raise HTTPError("the service was started without --pool", 404)
    model = await service.manager.private_copy()
    results.keep(pool.file.columns, pool.file.role_keys)
    await asyncio.to_thread(pool.write, results, model, pool.labelled_documents())


def _add_status_routes(app: FastAPI, service: Service) -> None:
    @app.get("/status", response_model=StatusResponse, responses=ERROR_RESPONSES)
    async def status() -> Response:
        """Counts since the start, and the coverage and estimated error of recent decisions."""
        return FastJSONResponse(current_status(service))

    @app.get("/metrics", response_class=PlainTextResponse, responses=ERROR_RESPONSES)
    async def metrics() -> Response:
        """The status, for Prometheus."""
        text = prometheus_metrics(current_status(service))
        return Response(text, media_type="text/plain; version=0.0.4")


def _add_review_routes(app: FastAPI, service: Service) -> None:
    """Add the page's own routes, which are undocumented because they change with it."""
    queue = ReviewQueue(service)
    slow_job_lock = asyncio.Lock()  # each such job takes a thread and a model of its own

    def model_kind() -> dict[str, Any]:
        return {
            "takes": service.takes,
            "is_multilabel": service.is_multilabel,
            "are_integers": {type(label) for label in service.labelled.classes} == {int},
        }

    @app.post("/review/seat/{reviewer}", include_in_schema=False)
    async def assign(
        reviewer: str, want: str | None = None, skip: str | None = None, unskip: bool = False
    ) -> Response:
        name = parse_id(reviewer)
        skipped_id = parse_id(skip) if skip else None
        item = await queue.assign(name, want, skipped_id, unskip=unskip)
        spellings = service.labelled.spellings()
        state = {
            "question": await service.card(item) if item else None,
            "classes": list(map(str, spellings.allowed or service.labelled.classes)),
            "are_classes_fixed": spellings.allowed is not None,
            "n_skipped": queue.count_skipped(name),
            "status": current_status(service),
        }
        return FastJSONResponse(state | model_kind())

    @app.delete("/review/seat/{reviewer}", include_in_schema=False)
    async def leave(reviewer: str) -> Response:
        queue.leave(reviewer)
        return FastJSONResponse({})

    @app.get("/review/overview", include_in_schema=False)
    async def overview() -> Response:
        return FastJSONResponse(overview_figures(service) | model_kind())

    @app.get("/review/groups", include_in_schema=False)
    async def groups() -> Response:
        text_service = _text_service(service, "the search for new classes")
        async with slow_job_lock:
            return FastJSONResponse(await find_novel_clusters(text_service))

    @app.get("/review/suspects", include_in_schema=False)
    async def suspects() -> Response:
        text_service = _text_service(service, "the search for suspect labels")
        async with slow_job_lock:
            return FastJSONResponse(await find_suspect_labels(text_service))


def _add_public_routes(app: FastAPI, service: Service) -> None:
    """Add the routes that hold no data, and so need no token."""
    page_files = {file.name: file.read_bytes() for file in (files(__package__) / "page").iterdir()}

    @app.get("/health")
    async def health() -> HealthResponse:
        """Whether the service is up, and whether it can store labels."""
        problem = storage_problem(service)
        return {"status": "degraded", "detail": problem} if problem else {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def index() -> Response:
        return await page_file("index.html")

    @app.get("/page/{name}", include_in_schema=False)
    async def page_file(name: str) -> Response:
        if name not in page_files:
            raise HTTPError("the page has no such file", 404)
        extension = name.rpartition(".")[2]
        return Response(page_files[name], media_type=_PAGE_MEDIA_TYPES[extension])

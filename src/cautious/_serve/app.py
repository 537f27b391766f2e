"""The routes: the documented API, those that the page uses, and the page's files."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Query, Request
from fastapi.responses import PlainTextResponse, Response, StreamingResponse
from fastapi.routing import APIRoute
from pydantic import TypeAdapter
from starlette.types import ASGIApp

from .._version import __version__
from .export import MEDIA_TYPES, ExportFormat, export_labels, export_pool
from .middleware import Access, FastJSONResponse, SecurityMiddleware, error_response, read_json
from .monitoring import (
    current_status,
    find_novel_clusters,
    find_suspect_labels,
    overview_figures,
    prometheus_metrics,
)
from .pool import Pool
from .review_queue import ReviewQueue, list_questions, question_card
from .schemas import (
    MAX_ITEMS,
    DecisionResponse,
    ErrorResponse,
    HTTPError,
    LabelBody,
    LabelResponse,
    QuestionResponse,
    RowBody,
    StatusResponse,
    one_or_many,
    parse_id,
    parse_labels,
    parse_rows,
)
from .server import BackgroundTasks
from .service import Service

#: Not from `mimetypes`, which on Windows takes them from the registry.
_PAGE_MEDIA_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}
#: The type of the body that is posted to each path.
_REQUEST_BODIES: dict[str, Any] = {
    "/decide": one_or_many(RowBody),
    "/labels": one_or_many(LabelBody),
}
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorResponse},
    "5XX": {"model": ErrorResponse},
}


def create_app(service: Service, pool: Pool | None, access: Access) -> ASGIApp:
    tasks = BackgroundTasks(service, pool)
    # FastAPI's own pages of documentation load their scripts from another site.
    app = _Application(
        title="cautious",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=tasks.lifespan,
    )
    app.add_exception_handler(HTTPError, _handle_error)
    app.add_exception_handler(sqlite3.OperationalError, _handle_error)
    _add_api_routes(app, service, pool, tasks)
    _add_review_routes(app, service, pool)
    _add_public_routes(app)
    return SecurityMiddleware(app, access)


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Add what FastAPI does not check, and so cannot know: the bodies, and the token."""
        document = super().openapi()
        components = document["components"]
        for path, body_type in _REQUEST_BODIES.items():
            schema = TypeAdapter(body_type).json_schema(ref_template="#/components/schemas/{model}")
            components["schemas"] |= schema.pop("$defs")
            content = {"application/json": {"schema": schema}}
            document["paths"][path]["post"]["requestBody"] = {"content": content, "required": True}
        components["securitySchemes"] = {"HTTPBearer": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"HTTPBearer": []}]
        document["paths"]["/health"]["get"]["security"] = []
        return document


class _PlainRoute(APIRoute):
    """A route whose function takes only the request, and returns a response.

    FastAPI would look for parameters and dependencies, which takes as long as a decision.
    """

    def get_route_handler(self) -> Callable[[Request], Any]:
        return self.endpoint


async def _handle_error(_request: Request, error: Exception) -> Response:
    return error_response(error)


def _respond_in_kind(body: Any, results: Sequence[Any]) -> Response:
    """Respond with a list to a body that was a list, and else with its one result."""
    return FastJSONResponse(results if type(body) is list else results[0])


def _add_api_routes(
    app: FastAPI, service: Service, pool: Pool | None, tasks: BackgroundTasks
) -> None:
    """Add the documented routes. Their docstrings go into /openapi.json."""
    manager = service.manager

    async def decide(request: Request) -> Response:
        """Predict the label of a text or record, or of each in a list."""
        body = await read_json(request)
        X = parse_rows(body, manager.input_format)
        await manager.encode_ahead(X)
        return _respond_in_kind(body, service.decide(X))

    app.router.add_api_route(
        "/decide",
        decide,
        methods=["POST"],
        response_model=one_or_many(DecisionResponse),
        responses=_ERROR_RESPONSES,
        route_class_override=_PlainRoute,
    )

    @app.post("/labels", response_model=one_or_many(LabelResponse), responses=_ERROR_RESPONSES)
    async def labels(request: Request) -> Response:
        """Give or correct labels: all of a list, or none. Success means that they are on disk."""
        body = await read_json(request)
        given = parse_labels(body, manager.input_format, is_multilabel=service.is_multilabel)
        find_in_pool = pool.blank_label if pool else lambda _: None
        resolved = service.resolve_labels(given, find_in_pool)
        if service.model.encoder is not None:
            await manager.encode_ahead([stored.x for stored in resolved])
            resolved = service.resolve_labels(given, find_in_pool)  # other requests ran meanwhile
        results = service.store_labels(resolved)
        if pool:
            pool.note_labelled(stored.id for stored in resolved)
        if "corrected" in results:
            await tasks.wait_for_relearning()
        responses = [
            LabelResponse(id=stored.id, result=result)
            for stored, result in zip(resolved, results, strict=True)
        ]
        return _respond_in_kind(body, responses)

    @app.delete("/labels/{id:path}", response_model=LabelResponse, responses=_ERROR_RESPONSES)
    async def undo(id: str) -> Response:
        """Withdraw a label, as if it had never been given."""
        service.withdraw_label(parse_id(id))
        if pool:
            pool.note_withdrawn(id)
        await tasks.wait_for_relearning()
        return FastJSONResponse(LabelResponse(id=id, result="removed"))

    @app.get("/questions", response_model=list[QuestionResponse], responses=_ERROR_RESPONSES)
    async def questions(limit: Annotated[int, Query(ge=1, le=MAX_ITEMS)] = MAX_ITEMS) -> Response:
        """The review queue, the most useful first, with the model's present predictions."""
        return FastJSONResponse(await list_questions(service, pool, limit))

    @app.get("/status", response_model=StatusResponse, responses=_ERROR_RESPONSES)
    async def status() -> Response:
        """Counts since the start, and the coverage and estimated error of recent decisions."""
        return FastJSONResponse(current_status(service, pool))

    @app.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """The status, for Prometheus."""
        text = prometheus_metrics(current_status(service, pool))
        return Response(text, media_type="text/plain; version=0.0.4")

    @app.get("/export", response_class=Response)
    async def export(
        format: ExportFormat = "csv", rows: Literal["labels", "pool"] = "labels"
    ) -> Response:
        """Every label with its text, or every row of the pool with its label or a prediction."""
        headers = {"content-disposition": f'attachment; filename="{rows}.{format}"'}
        media_type = MEDIA_TYPES[format]
        if rows == "labels":
            chunks = export_labels(service.labels, format)
            return StreamingResponse(chunks, headers=headers, media_type=media_type)
        if pool is None:
            raise HTTPError("the service was started without --pool", 404)
        content = await export_pool(service, pool, format)
        return Response(content, headers=headers, media_type=media_type)


def _add_review_routes(app: FastAPI, service: Service, pool: Pool | None) -> None:
    """Add the page's own routes, which are undocumented because they change with it."""
    queue = ReviewQueue(service, pool)
    slow_job_lock = asyncio.Lock()  # each such job takes a thread and a model of its own

    def label_kind() -> dict[str, bool]:
        class_types = {type(label) for label in service.model._class_sizes()}
        return {"is_multilabel": service.is_multilabel, "are_integers": class_types == {int}}

    @app.post("/review/seat/{reviewer}", include_in_schema=False)
    async def assign(
        reviewer: str, want: str | None = None, skip: str | None = None, unskip: bool = False
    ) -> Response:
        name = parse_id(reviewer)
        skipped_id = parse_id(skip) if skip else None
        item = await queue.assign(name, want, skipped_id, unskip=unskip)
        state = {
            "question": await question_card(service, item) if item else None,
            "classes": [str(label) for label in service.model._class_sizes()],
            "n_skipped": queue.count_skipped(name),
            "status": current_status(service, pool),
        }
        return FastJSONResponse(state | label_kind())

    @app.delete("/review/seat/{reviewer}", include_in_schema=False)
    async def leave(reviewer: str) -> Response:
        queue.leave(reviewer)
        return FastJSONResponse({})

    @app.get("/review/overview", include_in_schema=False)
    async def overview() -> Response:
        return FastJSONResponse(overview_figures(service, pool) | label_kind())

    @app.get("/review/groups", include_in_schema=False)
    async def groups() -> Response:
        async with slow_job_lock:
            return FastJSONResponse(await find_novel_clusters(service, pool))

    @app.get("/review/suspects", include_in_schema=False)
    async def suspects() -> Response:
        async with slow_job_lock:
            return FastJSONResponse(await find_suspect_labels(service))


def _add_public_routes(app: FastAPI) -> None:
    """Add the routes that hold no data, and so need no token."""
    page_files = {file.name: file.read_bytes() for file in (files(__package__) / "page").iterdir()}

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Whether the service is up."""
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def index() -> Response:
        return await page_file("index.html")

    @app.get("/page/{name}", include_in_schema=False)
    async def page_file(name: str) -> Response:
        if name not in page_files:
            raise HTTPError("the page has no such file", 404)
        extension = name.rpartition(".")[2]
        return Response(page_files[name], media_type=_PAGE_MEDIA_TYPES[extension])

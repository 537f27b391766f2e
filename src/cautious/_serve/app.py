"""The routes."""

import asyncio
import sqlite3
from importlib.resources import files
from typing import Annotated, Any, Literal

from fastapi import APIRouter, FastAPI, Query, Request, Security
from fastapi.responses import PlainTextResponse, Response, StreamingResponse
from fastapi.security import HTTPBearer
from starlette.types import ASGIApp, Receive, Scope, Send

from .._version import __version__
from . import exports, schema
from .bodies import MOST_ITEMS, each, read_given, read_id, read_x
from .desk import Desk, card_of
from .figures import metrics_of, overview_of, status_of
from .forms import text_of
from .groups import groups_of
from .guard import Access, Guard, failure_of
from .pool import Pool
from .queue import judge, most_useful
from .refusals import Refusal
from .service import Service
from .suspects import suspects_of
from .upkeep import Upkeep
from .wire import Json, content_of

#: Not by `mimetypes`, which on Windows takes them from the registry.
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def app_of(service: Service, pool: Pool | None, access: Access) -> ASGIApp:
    upkeep = Upkeep(service, pool)
    # FastAPI's own pages of documentation load their scripts from another site.
    app = FastAPI(
        title="cautious",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=upkeep.running,
    )
    for kind in Refusal, sqlite3.OperationalError:
        app.add_exception_handler(kind, _failed)
    token = [Security(HTTPBearer(auto_error=False))]  # for the schema: `Guard` checks it
    app.include_router(_api(service, pool, upkeep), dependencies=token)
    app.include_router(_reviewing(service, pool), include_in_schema=False)
    app.include_router(_public())

    async def routed(scope: Scope, receive: Receive, send: Send) -> None:
        """FastAPI's way to a route takes longer than a decision, so this one goes round it."""
        if scope.get("path") == "/decide" and scope.get("method") == "POST":
            await (await _decide(service, scope, receive))(scope, receive, send)
        else:
            await app(scope, receive, send)

    return Guard(routed, access)


async def _failed(_: Request, error: Exception) -> Response:
    return failure_of(error)


def _like(content: Any, items: list[Any]) -> Response:
    """A list for a list."""
    return Json(items if type(content) is list else items[0])


async def _decide(service: Service, scope: Scope, receive: Receive) -> Response:
    content, form = await content_of(scope, receive), service.keeper.form
    X = each(content, lambda item: read_x(item, form))
    await service.keeper.encode(X)
    return _like(content, service.decide(X))


def _api(service: Service, pool: Pool | None, upkeep: Upkeep) -> APIRouter:
    router, keeper = APIRouter(), service.keeper

    @router.post("/decide", **schema.DECIDE)
    async def decide(request: Request) -> Response:
        """Guess the label of a text or record, or of each in a list."""
        return await _decide(service, request.scope, request.receive)

    @router.post("/labels", **schema.LABELS)
    async def labels(request: Request) -> Response:
        """Give or correct labels: all of a list, or none. Success means that they are on disk."""
        content = await content_of(request.scope, request.receive)
        given = each(content, lambda item: read_given(item, keeper.form, are_tags=service.are_tags))
        elsewhere = pool.blank if pool else lambda _: None
        if service.model.encoder is not None:
            await keeper.encode([own.x for own in service.prepare(given, elsewhere)])
        lessons = service.prepare(given, elsewhere)
        results, ids = service.record(lessons), [own.id for own in lessons]
        if pool:
            pool.close(ids)
        if "corrected" in results:
            await upkeep.relearned()
        pairs = zip(ids, results, strict=True)
        return _like(content, [{"id": id, "result": result} for id, result in pairs])

    @router.delete("/labels/{id:path}", **schema.UNDO)
    async def undo(id: str) -> Response:
        """Take a label back, as if it had never been given."""
        service.undo(read_id(id))
        if pool:
            pool.reopen(id)
        await upkeep.relearned()
        return Json({"id": id, "result": "removed"})

    @router.get("/questions", **schema.QUESTIONS)
    async def questions(limit: Annotated[int, Query(ge=1, le=MOST_ITEMS)] = MOST_ITEMS) -> Response:
        """What awaits a person, the most useful first, with the model's guesses as of now."""
        waiting = await most_useful(service, limit)
        waiting += pool.waiting(limit - len(waiting)) if pool else []
        return Json(
            [
                {
                    "id": own.id,
                    "text": text_of(own.x) if keeper.form.columns else keeper.form.shaped(own.x),
                    "record": None if type(own.x) is str else own.x,
                    "label": guess.label,
                    "confidence": guess.confidence,
                    "reason": own.reason,
                    "asked": own.asked,
                    "shortlist": guess.shortlist,
                }
                for own, guess in zip(waiting, await judge(service, waiting), strict=True)
            ]
        )

    @router.get("/status", **schema.STATUS)
    async def status() -> Response:
        """Counts since the start, and the coverage and estimated error of recent decisions."""
        return Json(status_of(service, pool))

    @router.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """The status, for Prometheus."""
        text = metrics_of(status_of(service, pool))
        return Response(text, media_type="text/plain; version=0.0.4")

    @router.get("/export", response_class=Response)
    async def export(
        format: Literal["csv", "jsonl"] = "csv", rows: Literal["labels", "pool"] = "labels"
    ) -> Response:
        """Every label with its text, or every row of the pool with its label or a guess."""
        headers = {"content-disposition": f'attachment; filename="{rows}.{format}"'}
        kind = exports.FORMATS[format][1]
        if rows == "labels":
            return StreamingResponse(exports.labels_as(format, service), 200, headers, kind)
        if not pool:
            raise Refusal("the service was started without --pool", 404)
        return Response(await exports.pool_as(format, service, pool), 200, headers, kind)

    return router


def _reviewing(service: Service, pool: Pool | None) -> APIRouter:
    """The page's own routes, which change with it."""
    router, desk, slow_job = APIRouter(prefix="/review"), Desk(service, pool), asyncio.Lock()

    def kind_of_labels() -> dict[str, bool]:
        are_integers = {*map(type, service.model._class_sizes())} == {int}
        return {"are_tags": service.are_tags, "are_integers": are_integers}

    @router.post("/seat/{reviewer}")
    async def take(
        reviewer: str, want: str | None = None, skip: str | None = None, unskip: bool = False
    ) -> Response:
        name, skip = read_id(reviewer), skip and read_id(skip)
        waiting = await desk.take(name, want, skip, unskip=unskip)
        return Json(
            {
                "question": waiting and await card_of(service, waiting),
                "classes": [*map(str, service.model._class_sizes())],
                "n_skipped": desk.n_skipped(name),
                "status": status_of(service, pool),
            }
            | kind_of_labels()
        )

    @router.delete("/seat/{reviewer}")
    async def leave(reviewer: str) -> Response:
        desk.leave(reviewer)
        return Json({})

    @router.get("/overview")
    async def overview() -> Response:
        return Json(overview_of(service, pool) | kind_of_labels())

    @router.get("/groups")
    async def groups() -> Response:
        async with slow_job:
            return Json(await groups_of(service, pool))

    @router.get("/suspects")
    async def suspects() -> Response:
        async with slow_job:
            return Json(await suspects_of(service))

    return router


def _public() -> APIRouter:
    router = APIRouter()
    page = {own.name: own.read_bytes() for own in (files(__package__) / "page").iterdir()}

    @router.get("/health")
    async def health() -> dict[str, str]:
        """Whether the service is up."""
        return {"status": "ok"}

    @router.get("/", include_in_schema=False)
    async def index() -> Response:
        return await part("index.html")

    @router.get("/page/{name}", include_in_schema=False)
    async def part(name: str) -> Response:
        if name not in page:
            raise Refusal("the page has no such file", 404)
        return Response(page[name], media_type=_TYPES[name.rpartition(".")[2]])

    return router

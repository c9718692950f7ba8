"""The service's routes, and what OpenAPI says of them."""

import asyncio
from collections.abc import Callable, Collection
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar, cast

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from fewshot.classifier.answers import Answer
from fewshot.classifier.model import Model
from fewshot.classifier.report import answer_record
from fewshot.data.names import printable
from fewshot.errors import InputError
from fewshot.finder.finder import Finder
from fewshot.finder.things import Thing
from fewshot.photos.sources import Photo, as_photo
from fewshot.service.batcher import Batcher
from fewshot.service.guard import LOOPBACK, MAX_BODY_BYTES, Guard

T = TypeVar("T")

MAX_FILES = 1000  # in a request

_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}, "minItems": 1, "maxItems": MAX_FILES}
_FORM = {"type": "object", "properties": {"files": _FILES}, "required": ["files"]}
_REFUSALS = {
    400: "The request is not multipart with parts named files, its host is not allowed, or it asks for maps in vain.",
    401: "The token is missing or wrong.",
    411: "There is no Content-Length.",
    413: "The body is too large.",
    503: "The queue is full.",
}
_TAKES_PHOTOS: dict[str, Any] = {
    "summary": "A row for each file, in order",
    "response_model_exclude_unset": True,
    "responses": {status: {"description": text} for status, text in _REFUSALS.items()},
    "openapi_extra": {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}},
}


class Row(BaseModel):
    """The columns of `fewshot classify`. A file that can't be read has only `file` and `error`.

    With a good class and `?maps=true`, `fault_map` has rows of places: 0 is as far from the good examples as a good
    photo's worst places usually are, and 1 twice that.
    """

    file: str
    label: str | int | float | bool | None = None
    confidence: float | None = None
    known: bool | None = None
    runner_up: str | int | float | bool | None = None
    runner_up_confidence: float | None = None
    closest_example: str | None = None
    answer: str | int | float | bool | None = None
    labelled_by: str | None = None
    score: float | None = None
    fault_map: list[list[float]] | None = None
    error: str | None = None


class FoundThing(BaseModel):
    label: str | int | float | bool
    box: list[float]
    score: float


class FoundRow(BaseModel):
    """Each thing has a `label`, a `score` and a `box`: x0, y0, x1 and y1, as fractions of the upright photo. `counts`
    has every class. A file that can't be read has only `file` and `error`.
    """

    file: str
    things: list[FoundThing] | None = None
    counts: dict[str, int] | None = None
    error: str | None = None


class _InMemory(MultiPartParser):
    spool_max_size = MAX_BODY_BYTES  # so that no upload touches the disk


def make_service(model: Model | Finder, hosts: Collection[str] = LOOPBACK, token: str | None = None) -> FastAPI:
    """It answers POST /classify for a classifier, and POST /find for a finder."""
    service = FastAPI(title="Fewshot Explorer", version=version("fewshot"), docs_url=None, redoc_url=None)
    service.add_middleware(Guard, hosts=hosts, token=token)

    @service.get("/health", summary="200 once it can answer")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @service.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(Path(__file__).with_name("docs.html").read_text(encoding="utf-8"))

    if isinstance(model, Finder):
        service.post("/find", **_TAKES_PHOTOS)(_finding(model))
    else:
        service.post("/classify", **_TAKES_PHOTOS)(_classifying(model))
    return service


def _classifying(model: Model) -> Callable[..., Any]:
    assert not model.refine
    batcher, examples = Batcher(model.answers), [Path(name).name for name in model.example_names_]

    def row_of(photo: Photo, answer: Answer | InputError, with_map: bool) -> Row:
        if isinstance(answer, InputError):
            return Row(file=photo.name, error=str(answer))
        record = answer_record(answer, examples)
        if with_map and answer.fault_map is not None:
            record["fault_map"] = answer.fault_map.astype(float).round(2).tolist()
        return Row(**record)

    async def classify(request: Request, maps: bool = False) -> list[Row]:
        if maps and not model.has_fault_maps_:
            raise HTTPException(
                400, "This classifier has no good class, or no encoder with patches, so it has no maps."
            )
        return [row_of(photo, one, maps) for photo, one in await _answered(request, batcher)]

    return classify


def _finding(finder: Finder) -> Callable[..., Any]:
    batcher = Batcher(finder.answers)

    def row_of(photo: Photo, things: list[Thing] | InputError) -> FoundRow:
        if isinstance(things, InputError):
            return FoundRow(file=photo.name, error=str(things))
        counts = {str(label): sum(one.label == label for one in things) for label in finder.classes_.tolist()}
        return FoundRow(file=photo.name, things=[FoundThing(**one._asdict()) for one in things], counts=counts)

    async def find(request: Request) -> list[FoundRow]:
        return [row_of(*pair) for pair in await _answered(request, batcher)]

    return find


async def _answered(request: Request, batcher: Batcher[T]) -> list[tuple[Photo, T]]:
    photos = await _photos(request)
    answers = await asyncio.gather(*(asyncio.wrap_future(batcher.ask(photo)) for photo in photos))
    return list(zip(photos, answers, strict=True))


async def _photos(request: Request) -> list[Photo]:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise HTTPException(400, "Send multipart/form-data, as with: curl -F files=@photo.jpg")
    try:
        form = await _InMemory(request.headers, request.stream(), max_files=MAX_FILES).parse()
    except (MultiPartException, FormParserError, ClientDisconnect) as error:
        raise HTTPException(400, f"The body can't be read: {printable(str(error))}") from error
    try:
        parts = form.getlist("files")
        if not parts or not all(isinstance(part, UploadFile) for part in parts):
            raise HTTPException(400, "Send one or more files in parts named files, as with: curl -F files=@photo.jpg")
        return [
            as_photo(part.file.read(), printable(part.filename or "image")) for part in cast(list[UploadFile], parts)
        ]
    finally:
        await form.close()

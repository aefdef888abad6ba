"""The routes, and the bounded queue that their work waits in."""

import asyncio
import concurrent.futures
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import fastapi
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from rcqa_jax.errors import InputError
from rcqa_jax.server import schema
from rcqa_jax.server.guard import UPLOADS, Guard, error_response
from rcqa_jax.server.service import Service
from rcqa_jax.text.hub import cores

STATIC = Path(__file__).with_name("static")
# Requests beyond these many, at work or waiting, are refused at once.
MAX_WAITING, MAX_WAITING_UPLOADS = 64, 4
_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_FILE_BODY = {
    "requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
}


class Queue:
    """First come, first served. Only the event loop's thread counts."""

    def __init__(self, workers: int, limit: int) -> None:
        self._threads, self._room = concurrent.futures.ThreadPoolExecutor(workers, "request"), limit

    async def __call__(self, work: Callable[..., Any], *arguments: Any) -> Response:
        if not self._room:
            raise HTTPException(503, "the server is busy; try again", {"Retry-After": "1"})
        self._room -= 1
        try:
            result = await asyncio.wrap_future(self._threads.submit(work, *arguments))
        finally:
            self._room += 1
        # In ASCII, since a document's text or name may hold a lone surrogate.
        return Response(json.dumps(result, default=_plain), media_type="application/json")


def make_app(service: Service, token: str | None = None) -> fastapi.FastAPI:
    app = FastAPIOffline(title="rcqa", summary="Marks the answer to a question in your documents.", redoc_url=None)
    # The guard checks the token. This only gives the OpenAPI page its button.
    api = fastapi.APIRouter(dependencies=[fastapi.Depends(HTTPBearer(auto_error=False))] if token else [])
    questions, uploads = Queue(cores(), MAX_WAITING), Queue(1, MAX_WAITING_UPLOADS)

    @app.get("/", include_in_schema=False)
    async def page() -> HTMLResponse:
        return HTMLResponse((STATIC / "index.html").read_bytes(), headers={"Content-Security-Policy": _POLICY})

    @app.get("/health")
    @app.head("/health", include_in_schema=False)
    async def health() -> schema.Health:
        """It listens only once it can answer."""
        return service.health()

    @api.post("/ask", response_model=schema.Reply)
    async def ask(request: schema.Ask) -> Response:
        """Answers from the server's documents, or from the context that is sent."""
        return await questions(service.ask, request)

    @api.post("/")
    async def question_answering(request: schema.PipelineRequest) -> Response:
        """Hugging Face's request. It gives {answer, score, start, end}, or a list of them."""
        return await questions(service.as_pipeline, request)

    @api.post(UPLOADS, response_model=schema.Uploaded, openapi_extra=_FILE_BODY)
    async def upload(
        request: fastapi.Request, name: Annotated[str, fastapi.Query(max_length=255)] = "document"
    ) -> Response:
        """Keeps the file in the body for a while, to ask about. The name is a label, whose suffix gives the format."""
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(415, "send the file itself as the body, as `curl --data-binary @FILE` does")
        return await uploads(service.upload, name, await request.body())

    @api.get("/source/{source}", response_model=list[schema.Passage])
    async def source(source: Annotated[str, fastapi.Path(pattern=r"^([0-9a-f]+-)?[0-9]{1,15}$")]) -> Response:
        """A passage with those around it."""
        return await questions(service.source, source)

    app.include_router(api)
    app.mount("/static", StaticFiles(directory=STATIC))
    for kind in (HTTPException, InputError, RequestValidationError):
        app.add_exception_handler(kind, _as_message)
    app.add_middleware(Guard, token=token)
    return app


async def _as_message(_: fastapi.Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        problems = [f"{'.'.join(map(str, each['loc'][1:]))}: {each['msg']}" for each in error.errors()]
        if any(each["type"] == "json_invalid" or not each["loc"][1:] for each in error.errors()):
            problems = ["the body must be a JSON object, sent with `Content-Type: application/json`"]
        error = InputError("; ".join(problems))
    return error_response(error if isinstance(error, HTTPException) else HTTPException(422, str(error)))


def _plain(model: BaseModel) -> dict[str, Any]:
    return {name: value for name, value in vars(model).items() if value is not None}

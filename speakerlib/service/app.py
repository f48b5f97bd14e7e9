"""The routes. Each hands its upload to the library, and the library's answer to the caller."""

from collections.abc import Callable
from functools import lru_cache, partial
from importlib.metadata import version
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from speakerlib.api import Recognizer
from speakerlib.audio.channels import MAX_CHANNELS
from speakerlib.audio.reading import Channel
from speakerlib.errors import AudioError, DamagedStoreError, InputError, UnknownSpeakerError, one_line
from speakerlib.recognition.comparison import Comparison
from speakerlib.service import answers
from speakerlib.service.answers import refusal, response
from speakerlib.service.uploads import Uploads
from speakerlib.service.workers import Queue, Workers

_KEPT_CHANNELS = 4
_STATUS = {AudioError: 422, UnknownSpeakerError: 404, DamagedStoreError: 500}
_FILE = {"type": "string", "format": "binary"}


class Keys(BaseModel, extra="forbid"):
    """The keys of a query. A misspelt one is refused, since ignoring it could erase more than was meant."""


class OfAudio(Keys):
    channel: Annotated[int, Field(ge=0, lt=MAX_CHANNELS)] | Literal["mix"] | None = None


class OfSpeaker(Keys):
    # Bytes that are not UTF-8 arrive as U+FFFD, and would make different names alike.
    speaker: str = Field(max_length=1000, pattern="^[^\ufffd]*$")


class OfSpeakersAudio(OfSpeaker, OfAudio):
    pass


class OfRecording(OfSpeaker):
    recording: str = Field(description="Its id, as GET /recordings lists it.")


class OfRanking(OfAudio):
    top: int = Field(5, ge=1, description="The number of candidates, with the best one.")


class OfTimeline(OfAudio):
    speakers: int | None = Field(None, description="The number of voices, if it is known.")


def _body(*names: str) -> dict[str, Any]:
    """Returns the OpenAPI description of a form of these files. A single one may also be the whole body."""
    form = {"type": "object", "properties": dict.fromkeys(names, _FILE), "required": list(names)}
    content = {"application/octet-stream": {"schema": _FILE}} if len(names) == 1 else {}
    return {"requestBody": {"required": True, "content": content | {"multipart/form-data": {"schema": form}}}}


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        return refusal(400, one_line("; ".join(f"{fault['loc'][1]}: {fault['msg']}" for fault in error.errors())))
    if not isinstance(error, InputError):
        return refusal(500, "the service has failed; its log says why")
    usual = 500 if isinstance(error.__cause__, OSError) else 400
    return refusal(next((status for kind, status in _STATUS.items() if isinstance(error, kind)), usual), str(error))


def create_app(
    people: Recognizer,
    people_for: Callable[..., Recognizer],
    compare: Callable[..., Comparison],
    uploads: Uploads,
    workers: Workers,
) -> FastAPI:
    """Returns the service. `people_for` and `compare` take a `channel`, if a request names one."""
    app = FastAPI(
        title="speakerlib",
        version=version("speakerlib"),
        docs_url=None,  # These two pages would load scripts from the network.
        redoc_url=None,
        redirect_slashes=False,
        responses={status: {"model": answers.Refusal} for status in ("4XX", "5XX")},
        exception_handlers=dict.fromkeys((HTTPException, RequestValidationError, InputError, Exception), _refuse),
        generate_unique_id_function=lambda route: route.name,
    )
    with_audio = partial(app.post, openapi_extra=_body("audio"))

    @lru_cache(_KEPT_CHANNELS)
    def on(channel: Channel) -> Recognizer:
        return people if channel is None else people_for(channel=channel)

    async def run(request: Request, job: Callable[..., Any], count: int | None = 1, queue: Queue | None = None) -> Any:
        async with uploads.received(request, count) as files:
            return await workers.on_audio(job, files, queue or workers.questions)

    @app.get("/health", response_model=answers.Status)
    async def health() -> Response:
        """Answers only once the service is warm."""
        return response(answers.Status(status="ready"))

    @with_audio("/identify", response_model=answers.Identification)
    async def identify(request: Request, keys: Annotated[OfRanking, Query()]) -> Response:
        """Says who is speaking."""
        best, *others = await run(request, lambda sound: on(keys.channel).rank(sound, top=keys.top))
        answer = answers.Identification.model_validate(best)
        answer.runners_up = [answers.Candidate.model_validate(match) for match in others]
        return response(answer)

    @with_audio("/verify", response_model=answers.Verification)
    async def verify(request: Request, keys: Annotated[OfSpeakersAudio, Query()]) -> Response:
        """Says whether this is the claimed speaker."""
        match = await run(request, lambda sound: on(keys.channel).verify(keys.speaker, sound))
        return response(answers.Verification.model_validate(match))

    @app.post("/compare", name="compare", response_model=answers.Comparison, openapi_extra=_body("first", "second"))
    async def compare_two(request: Request, keys: Annotated[OfAudio, Query()]) -> Response:
        """Says whether the same person is speaking in both recordings."""
        match = await run(request, partial(compare, **keys.model_dump(exclude_none=True)), count=2)
        return response(answers.Comparison.model_validate(match))

    @with_audio("/timeline", response_model=answers.Timeline)
    async def timeline(request: Request, keys: Annotated[OfTimeline, Query()]) -> Response:
        """Says who speaks when."""
        turns = await run(request, lambda sound: on(keys.channel).timeline(sound, speakers=keys.speakers))
        return response(answers.Timeline.model_validate(turns))

    @app.get("/speakers", response_model=answers.Speakers)
    async def speakers(keys: Annotated[Keys, Query()]) -> Response:
        """Lists who is enrolled."""
        return response(answers.Speakers(speakers=await workers.questions.run(lambda: people.speakers)))

    @with_audio("/speakers", response_model=answers.Added)
    async def add(request: Request, keys: Annotated[OfSpeakersAudio, Query()]) -> Response:
        """Adds a person, or more speech of one. A form may hold several recordings."""
        added = await run(request, lambda *sounds: on(keys.channel).add(keys.speaker, *sounds), None, workers.edits)
        return response(answers.Added(added=int(added), is_enough=added.is_enough, **vars(added)))

    @app.delete("/speakers", response_model=answers.Status)
    async def remove(keys: Annotated[OfSpeaker, Query()]) -> Response:
        """Erases a person."""
        await workers.edits.run(people.remove, keys.speaker)
        return response(answers.Status(status="removed"))

    @app.get("/recordings", response_model=answers.Recordings)
    async def recordings(keys: Annotated[OfSpeaker, Query()]) -> Response:
        """Lists what a person was enrolled from, oldest first."""
        listed = await workers.questions.run(people.recordings, keys.speaker)
        return response(answers.Recordings.model_validate({"recordings": listed}))

    @app.delete("/recordings", response_model=answers.Status)
    async def remove_recording(keys: Annotated[OfRecording, Query()]) -> Response:
        """Erases one recording of a person."""
        listed = {own.id: own for own in await workers.edits.run(people.recordings, keys.speaker)}
        if keys.recording not in listed:  # The library would take any other text for the name of a file.
            raise HTTPException(404, one_line(f"{keys.speaker} has no recording with the id {keys.recording}"))
        await workers.edits.run(partial(people.remove, keys.speaker, recording=listed[keys.recording]))
        return response(answers.Status(status="removed"))

    return app

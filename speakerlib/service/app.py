"""The routes. Each hands its upload to the library, and the library's answer to the caller."""

from collections.abc import Callable
from functools import lru_cache, partial
from importlib.metadata import version
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Request
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from speakerlib.api import Recognizer
from speakerlib.audio.channels import MAX_CHANNELS
from speakerlib.audio.reading import Channel
from speakerlib.errors import InputError, one_line
from speakerlib.recognition.comparison import Comparison
from speakerlib.service import answers
from speakerlib.service.routing import refuse, route
from speakerlib.service.uploads import Uploads
from speakerlib.service.workers import Queue, Workers

_KEPT_CHANNELS = 4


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
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        responses={status: {"model": answers.Refusal} for status in ("4XX", "5XX")},
        exception_handlers=dict.fromkeys((HTTPException, InputError, Exception), refuse),
    )

    @lru_cache(_KEPT_CHANNELS)
    def on(channel: Channel) -> Recognizer:
        return people if channel is None else people_for(channel=channel)

    async def run(request: Request, job: Callable[..., Any], count: int | None = 1, queue: Queue | None = None) -> Any:
        async with uploads.received(request, count) as files:
            return await workers.on_audio(job, files, queue or workers.questions)

    @route(app, "GET", "/health")
    async def health(request: Request, keys: Keys) -> answers.Status:
        """Answers only once the service is warm."""
        return answers.Status(status="ready")

    @route(app, "POST", "/identify", ["audio"])
    async def identify(request: Request, keys: OfRanking) -> answers.Identification:
        """Says who is speaking."""
        best, *others = await run(request, lambda sound: on(keys.channel).rank(sound, top=keys.top))
        answer = answers.Identification.model_validate(best)
        answer.runners_up = [answers.Candidate.model_validate(match) for match in others]
        return answer

    @route(app, "POST", "/verify", ["audio"])
    async def verify(request: Request, keys: OfSpeakersAudio) -> answers.Verification:
        """Says whether this is the claimed speaker."""
        match = await run(request, lambda sound: on(keys.channel).verify(keys.speaker, sound))
        return answers.Verification.model_validate(match)

    @route(app, "POST", "/compare", ["first", "second"])
    async def compare_two(request: Request, keys: OfAudio) -> answers.Comparison:
        """Says whether the same person is speaking in both recordings."""
        match = await run(request, partial(compare, **keys.model_dump(exclude_none=True)), count=2)
        return answers.Comparison.model_validate(match)

    @route(app, "POST", "/timeline", ["audio"])
    async def timeline(request: Request, keys: OfTimeline) -> answers.Timeline:
        """Says who speaks when."""
        turns = await run(request, lambda sound: on(keys.channel).timeline(sound, speakers=keys.speakers))
        return answers.Timeline.model_validate(turns)

    @route(app, "GET", "/speakers")
    async def speakers(request: Request, keys: Keys) -> answers.Speakers:
        """Lists who is enrolled."""
        return answers.Speakers(speakers=await workers.questions.run(lambda: people.speakers))

    @route(app, "POST", "/speakers", ["audio"])
    async def add(request: Request, keys: OfSpeakersAudio) -> answers.Added:
        """Adds a person, or more speech of one. A form may hold several recordings."""
        added = await run(request, lambda *sounds: on(keys.channel).add(keys.speaker, *sounds), None, workers.edits)
        fields = vars(added) | {"added": int(added), "is_enough": added.is_enough, "advice": added.advice}
        return answers.Added.model_validate(fields, from_attributes=True)

    @route(app, "DELETE", "/speakers")
    async def remove(request: Request, keys: OfSpeaker) -> answers.Status:
        """Erases a person."""
        await workers.edits.run(people.remove, keys.speaker)
        return answers.Status(status="removed")

    @route(app, "GET", "/recordings")
    async def recordings(request: Request, keys: OfSpeaker) -> answers.Recordings:
        """Lists what a person was enrolled from, oldest first."""
        listed = await workers.questions.run(people.recordings, keys.speaker)
        return answers.Recordings.model_validate({"recordings": listed})

    @route(app, "DELETE", "/recordings")
    async def remove_recording(request: Request, keys: OfRecording) -> answers.Status:
        """Erases one recording of a person."""
        listed = {own.id: own for own in await workers.edits.run(people.recordings, keys.speaker)}
        if keys.recording not in listed:  # The library would take any other text for the name of a file.
            raise HTTPException(404, one_line(f"{keys.speaker} has no recording with the id {keys.recording}"))
        await workers.edits.run(partial(people.remove, keys.speaker, recording=listed[keys.recording]))
        return answers.Status(status="removed")

    return app

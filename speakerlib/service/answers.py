"""The JSON objects that the service answers with. Their docstrings appear in the OpenAPI description."""

import json
import math
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, BaseModel
from starlette.responses import Response

from speakerlib.evaluation.ranking import REJECTED
from speakerlib.recognition.policy import Decision


def _known(figure: float | None) -> float | None:
    """Returns None for the score of silence, and for what JSON has no number for."""
    return figure if figure is not None and REJECTED < figure < math.inf else None


Figure = Annotated[float | None, AfterValidator(_known)]


class Evidence(BaseModel, from_attributes=True):
    probability: Figure
    llr: Figure
    score: Figure


class Candidate(Evidence):
    """How the recording fits one person. Without a calibration, only the score is known."""

    candidate: str


class Comparison(Evidence):
    """`accepted` says whether it is the same person, and is null if that is undecided, for the `reason`."""

    accepted: bool | None
    decision: Decision
    reason: str | None
    several_voices: bool


class Verification(Comparison, Candidate):
    """`speaker` is the answer: the candidate if accepted, and otherwise null."""

    speaker: str | None
    p_unknown: Figure


class Identification(Verification):
    """The best candidate, whose name is in `speaker` only if accepted, and apart from it the next best."""

    runners_up: list[Candidate] = []


class Turn(BaseModel, from_attributes=True):
    """The times are in seconds, and the speaker is an enrolled name or a numbered voice."""

    start: float
    end: float
    speaker: str
    is_enrolled: bool
    channel: int | None
    probability: Figure


class Timeline(BaseModel, from_attributes=True):
    seconds: float
    turns: list[Turn]


class Speakers(BaseModel):
    speakers: list[str]


class Recording(BaseModel, from_attributes=True):
    id: str
    seconds: float
    date: str | None


class Recordings(BaseModel):
    recordings: list[Recording]


class Added(BaseModel):
    """How many recordings were new, their seconds of speech and the person's, and what was found in them."""

    added: int
    seconds: float
    total_seconds: float
    is_enough: bool
    advice: str | None
    sounds_like: list[str]
    several_voices: list[Recording]
    unlike_others: list[Recording]


class Status(BaseModel):
    status: str


class Refusal(BaseModel):
    error: str


def response(answer: BaseModel, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Returns the answer as JSON in ASCII, which can also hold a name that is not valid Unicode."""
    return Response(json.dumps(answer.model_dump(), allow_nan=False) + "\n", status, headers, "application/json")


def refusal(status: int, cause: str, headers: Mapping[str, str] | None = None) -> Response:
    return response(Refusal(error=cause), status, headers)

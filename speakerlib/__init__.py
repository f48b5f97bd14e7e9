"""GMM-UBM speaker verification and identification."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from speakerlib.errors import AudioError, DamagedStoreError, InputError, UnknownSpeakerError

if TYPE_CHECKING:
    from speakerlib.api import Recognizer
    from speakerlib.blind import archive, compare, diarize, group
    from speakerlib.diarization.grouping import Member
    from speakerlib.diarization.searching import Hit
    from speakerlib.diarization.stream import Stream
    from speakerlib.diarization.turns import Turn
    from speakerlib.evaluation.ranking import REJECTED
    from speakerlib.gmm.model import DiagGmm
    from speakerlib.gmm.statistics import Statistics
    from speakerlib.recognition.answers import Answer
    from speakerlib.recognition.people import Recording
    from speakerlib.recognition.policy import Match
    from speakerlib.reporting.timeline import Timeline
    from speakerlib.scorers.base import Batch, Scorer
    from speakerlib.system import System

__all__ = [
    "REJECTED",
    "Answer",
    "AudioError",
    "Batch",
    "DamagedStoreError",
    "DiagGmm",
    "Hit",
    "InputError",
    "Match",
    "Member",
    "Recognizer",
    "Recording",
    "Scorer",
    "Statistics",
    "Stream",
    "System",
    "Timeline",
    "Turn",
    "UnknownSpeakerError",
    "archive",
    "compare",
    "diarize",
    "group",
]

_HOMES = {
    "Answer": "recognition.answers",
    "Hit": "diarization.searching",
    "Member": "diarization.grouping",
    "Stream": "diarization.stream",
    "Timeline": "reporting.timeline",
    "Turn": "diarization.turns",
    "archive": "blind",
    "diarize": "blind",
    "group": "blind",
    "Recognizer": "api",
    "Recording": "recognition.people",
    "compare": "blind",
    "Match": "recognition.policy",
    "DiagGmm": "gmm.model",
    "Statistics": "gmm.statistics",
    "REJECTED": "evaluation.ranking",
    "Batch": "scorers.base",
    "Scorer": "scorers.base",
    "System": "system",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line loads only what its step needs."""
    if name not in _HOMES:
        raise AttributeError(f"module 'speakerlib' has no attribute {name!r}")
    return getattr(import_module(f"speakerlib.{_HOMES[name]}"), name)

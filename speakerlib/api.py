"""The Python interface to a model directory."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from speakerlib.audio.reading import Channel, is_file, name_of
from speakerlib.data.dataset import BATCH_FRAMES
from speakerlib.data.frames import join
from speakerlib.data.names import display_name, speaker_id
from speakerlib.data.recordings import Audio, Heard, hear, hear_voice
from speakerlib.errors import AudioError, UnknownSpeakerError, first_few, require
from speakerlib.evaluation.detection import Costs
from speakerlib.frontend.settings import FrontEnd
from speakerlib.runtime.engine import Engine, batched, one_blas_thread
from speakerlib.runtime.options import checked
from speakerlib.runtime.progress import progress
from speakerlib.scorers.registry import create_scorer
from speakerlib.search.advice import Added, report, soundalikes
from speakerlib.search.conversion import create_gallery, editing_speakers
from speakerlib.search.decisions import DECISION_PRIOR, FEWEST_FRAMES, Match, Policy
from speakerlib.search.recognition import Question, Recognition
from speakerlib.store.editing import writing
from speakerlib.store.models import Models, builtin, reading
from speakerlib.system import System
from speakerlib.training.enrolment import add_recordings, new_recordings, simulation_of

Result = TypeVar("Result")

_TASK_RECORDINGS = 32


class Answer(NamedTuple):
    """For one of many recordings, or for one side of it."""

    recording: Audio
    channel: int | None  # The side of a call, with channel="each".
    matches: list[Match]  # Best first; empty after an error.
    error: AudioError | None = None


class Recognizer:
    """Identifies and verifies speakers, and adds and removes them. Bad input raises `InputError`.

    Decisions minimise the expected cost, where `p_target` is the prior that a claim is true or that the
    voice is enrolled. `c_fa` is by default the calibration's: 3.5 for the built-in one, or else 1. `threshold`
    decides on the score instead. By default, scores come from the system that the directory is calibrated for.
    Another `system` gives scores without probabilities. `nj` limits the threads.
    """

    def __init__(
        self,
        models: str | os.PathLike[str],
        *,
        p_target: float = DECISION_PRIOR,
        c_miss: float = 1.0,
        c_fa: float | None = None,
        threshold: float | None = None,
        channel: Channel = None,
        system: System | None = None,
        nj: int | None = None,
    ) -> None:
        require(isinstance(system, System | None), f"system= takes a System, such as System({system!r})")
        if system and system.scorer:
            create_scorer(system.scorer)  # Refuses a bad one now.
        self._policy = Policy.chosen(p_target, c_miss, c_fa, threshold)
        self._folder = Path(models).absolute()
        self._choice = system or System()
        self._channel = checked(channel, Channel, "channel")
        self._engine = Engine(checked(nj, int | None, "nj"))
        self._within_nj: AbstractContextManager[None] = one_blas_thread if nj else nullcontext()
        self._recognition = Recognition(Models.open(Path(models)), self._choice, self._engine)

    @classmethod
    def create(cls, models: str | os.PathLike[str], **options: Any) -> Self:
        """Makes an empty gallery on the built-in background, in a new or empty folder, and opens it."""
        cls(builtin().folder, **options)  # Refuses bad options before anything is written.
        create_gallery(Path(models))
        return cls(models, **options)

    def _consult(self, action: Callable[[Recognition], Result]) -> Result:
        """On the present revision, since another process may have added or removed someone."""

        def on_revision(models: Models) -> Result:
            recognition = self._recognition
            if recognition.models is not models:
                recognition = self._recognition = Recognition(models, self._choice, self._engine)
            return action(recognition)

        with self._within_nj:
            return reading(self._folder, on_revision, self._recognition.models)

    @property
    def speakers(self) -> list[str]:
        """The enrolled names, in the order of `score_features`."""
        return self._consult(lambda now: [display_name(now.models.index.at(place).name) for place in now.sorted_places])

    @property
    def is_calibrated(self) -> bool:
        return self._consult(lambda now: now.calibrated is not None)

    @property
    def costs(self) -> Costs:
        """Those that decide."""
        return self._consult(lambda now: self._policy.following(now.calibrated).costs)

    def _front_end(self) -> FrontEnd:
        return self._consult(lambda now: now.models.front_end)

    def features(self, audio: Audio, sample_rate: float | None = None) -> np.ndarray:
        """(frames of speech, D), by the front end that the models were made with."""
        return hear_voice(audio, sample_rate, self._front_end(), self._channel).frames

    def score_features(self, features: np.ndarray) -> np.ndarray:
        """One score for each of `speakers`, from finished (frames, D) features."""

        def score(now: Recognition) -> np.ndarray:
            frames = join([np.asarray(features)], ["the features"], now.models.ubm.dim, "the UBM")
            return now.gallery().score(frames)[0, now.sorted_places]

        return self._consult(score)

    def embed(self, audio: Audio, sample_rate: float | None = None, *, scorer: Any = None) -> np.ndarray:
        """The recording as one vector. By default it is an i-vector if the models have them, or else a supervector."""
        frames = self.features(audio, sample_rate)
        require(len(frames), f"{name_of(audio) or 'the audio'} holds no speech", AudioError)
        spec = System(scorer).overriding(self._choice).scorer

        def vector(now: Recognition) -> np.ndarray:
            return now.embedder(spec).vectors(join([frames], ["the audio"], now.models.ubm.dim, "the UBM"))[0]

        return self._consult(vector)

    def _who(self, top: int) -> Question:
        require(checked(top, int, "top") >= 1, f"top={top} must be at least 1")
        return self._consult(lambda now: now.who(top))

    def _whether(self, speaker: str) -> Question:
        return self._consult(lambda now: now.whether(speaker))

    def _answer(self, question: Question, audio: Audio, sample_rate: float | None) -> list[Match]:
        with self._within_nj:
            voice = hear_voice(audio, sample_rate, question.gallery.models.front_end, self._channel)
            return question.answer([voice], self._policy)[0]

    def rank(self, audio: Audio, sample_rate: float | None = None, *, top: int = 5) -> list[Match]:
        """The `top` most likely speakers, best first. At most the first is accepted."""
        return self._answer(self._who(top), audio, sample_rate)

    def identify(self, audio: Audio, sample_rate: float | None = None) -> Match:
        """Who is speaking. The match's `speaker` is None unless it is accepted."""
        return self.rank(audio, sample_rate, top=1)[0]

    def verify(self, speaker: str, audio: Audio, sample_rate: float | None = None) -> Match:
        """Whether this is the claimed speaker."""
        return self._answer(self._whether(speaker), audio, sample_rate)[0]

    def rank_all(self, recordings: Iterable[Audio], sample_rate: float | None = None, *, top: int = 5) -> list[Answer]:
        """`rank` for many recordings at once, on every thread. A bad one gets an error, and the others go on."""
        return self._answer_all(self._who(top), recordings, sample_rate)

    def verify_all(self, speaker: str, recordings: Iterable[Audio], sample_rate: float | None = None) -> list[Answer]:
        """`verify` for many recordings, as in `rank_all`."""
        return self._answer_all(self._whether(speaker), recordings, sample_rate)

    def _answer_all(self, question: Question, given: Iterable[Audio], sample_rate: float | None) -> list[Answer]:
        recordings: list[Audio] = [given] if is_file(given) else list(given)  # type: ignore[list-item]
        size = max(1, min(_TASK_RECORDINGS, len(recordings) // (4 * self._engine.jobs)))  # No thread waits long.
        tasks = [recordings[start : start + size] for start in range(0, len(recordings), size)]
        listen = partial(self._listen, question.gallery.models.front_end, sample_rate)

        def answer_task(task: Sequence[Audio]) -> list[Answer]:
            answers: list[Answer] = []
            heard = (pair for audio in task for pair in listen(audio))
            most = question.gallery.batch_utterances
            for batch in batched(heard, lambda pair: len(pair[1].frames) if pair[1] else 0, BATCH_FRAMES, most):
                voices = [voice for _, voice in batch if voice]
                matches = iter(question.answer(voices, self._policy) if voices else [])
                answers += [blank._replace(matches=next(matches)) if voice else blank for blank, voice in batch]
            return answers

        with self._within_nj:
            results = progress(self._engine.map(answer_task, tasks), "listening", len(tasks))
            return [answer for answers in results for answer in answers]

    def _listen(
        self, front_end: FrontEnd, sample_rate: float | None, audio: Audio
    ) -> list[tuple[Answer, Heard | None]]:
        """Each voice of a recording, with its answer still blank."""
        try:
            return [
                (Answer(audio, side.channel, []), side) for side in hear(audio, sample_rate, front_end, self._channel)
            ]
        except AudioError as error:
            return [(Answer(audio, None, [], error), None)]

    def add(self, speaker: str, *recordings: Audio, sample_rate: float | None = None) -> Added:
        """Adds a speaker, or extends one. Returns how many of the recordings were new, as an int that says more."""
        require(recordings, f"there is no recording of {speaker} to add")
        front_end = self._front_end()
        simulation = self._consult(lambda now: simulation_of(now.models))
        listen = partial(
            hear_voice, sample_rate=sample_rate, front_end=front_end, channel=self._channel, simulation=simulation
        )
        voices = list(self._engine.map(listen, recordings, "reading"))
        for audio, voice in zip(recordings, voices, strict=True):
            problem = f"{name_of(audio) or 'the audio'} holds no speech; nothing was added"
            require(voice.speech_frames >= FEWEST_FRAMES, problem, AudioError)
        with self._within_nj, writing(self._folder) as writer:
            models = writer.models
            require(models.front_end == front_end, f"{self._folder} was enrolled anew meanwhile; add {speaker} again")
            key = speaker_id(speaker, models)
            new = new_recordings(models, key, voices)
            others = self._consult(lambda now: soundalikes(now, key, list(new.values()), self._policy))
            if new:
                with editing_speakers(writer, models, self._engine) as edit:
                    add_recordings(models, edit, key, new)
        known = models.index.get(key)
        frame_seconds = front_end.mfcc.frame_shift / 1000
        seconds = frame_seconds * sum(len(voice.frames) for voice in new.values())
        return report(speaker, len(new), seconds, seconds + frame_seconds * (known.frames if known else 0), others)

    def remove(self, *speakers: str) -> None:
        """Erases their data from the model directory, converted tables included."""
        with self._within_nj, writing(self._folder) as writer:
            models = writer.models
            cohort = models.background.cohort
            keys = [name if name in cohort else speaker_id(name, models) for name in speakers]
            if unknown := [
                name for name, key in zip(speakers, keys, strict=True) if not (key in models or key in cohort)
            ]:
                problem = f"{first_few(unknown)}: not enrolled in {self._folder}; speakerlib speakers lists who is"
                raise UnknownSpeakerError(problem)
            with editing_speakers(writer, models, self._engine) as edit:
                for key in keys:
                    edit.remove(key)

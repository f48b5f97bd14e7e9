"""The Python interface to a model directory."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from speakerlib.audio.folders import with_folders_opened
from speakerlib.audio.reading import Channel, list_of, name_of
from speakerlib.builtin import builtin, known_network
from speakerlib.data.names import display_name, speaker_id
from speakerlib.data.speech import Audio, extract_speech, only_side, opened, speech_of_voice
from speakerlib.data.vectors import vector_of
from speakerlib.diarization.conversation import Conversation, is_mostly_music
from speakerlib.diarization.excerpts import samples_of_voice
from speakerlib.diarization.searching import Hits, search_archive, search_recordings
from speakerlib.diarization.several_voices import has_several_voices
from speakerlib.diarization.stream import Stream, latest_match
from speakerlib.diarization.turns import checked_count, named_turns
from speakerlib.diarization.voiceprints import Linker, VoiceprintExtractor
from speakerlib.diarization.windows import Networks, open_networks
from speakerlib.errors import AudioError, InputError, as_input_errors, require
from speakerlib.evaluation.detection import Costs
from speakerlib.frontend.settings import FrontEnd
from speakerlib.networks.speaker import NetworkName, open_network
from speakerlib.recognition import people
from speakerlib.recognition.advice import Added, Review, remark_on
from speakerlib.recognition.answers import Answer, Decide, Read, Side, answer_all, answer_one
from speakerlib.recognition.conversion import create_gallery, editing_speakers
from speakerlib.recognition.embedding import embed, embedding_network
from speakerlib.recognition.listening import Listen
from speakerlib.recognition.matcher import Matcher
from speakerlib.recognition.policy import DECISION_PRIOR, FEWEST_FRAMES, Match, Policy
from speakerlib.reporting.archive import Timelines, write_archive
from speakerlib.reporting.destinations import require_outside_models
from speakerlib.reporting.timeline import Timeline
from speakerlib.reporting.turn_files import Turns, parts_of_voice
from speakerlib.runtime.engine import Engine, one_blas_thread
from speakerlib.runtime.options import checked, checked_path
from speakerlib.scorers.registry import chosen_scorer
from speakerlib.store.directory import ModelDirectory, reading
from speakerlib.store.editing import Writer, writing
from speakerlib.store.purging import purge_cache
from speakerlib.system import System
from speakerlib.training.enrolment import simulation_of

log = logging.getLogger(__name__)

Result = TypeVar("Result")


class Recognizer:
    """Identifies and verifies speakers, and adds and removes them. Bad input raises `InputError`.

    Decisions minimise the expected cost, where `p_target` is the prior that a claim is true or that the
    voice is enrolled. `c_fa` is by default the calibration's: 4 for the built-in one, or else 1. `threshold`
    decides on the score instead. By default, scores come from the directory's default system. A `system` that the
    directory has no calibration for gives scores without probabilities. `nj` limits the threads.
    In a gallery with a network, listen="all" makes that hear all the speech, and not only what is in doubt.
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
        listen: Listen = "as_needed",
        nj: int | None = None,
    ) -> None:
        require(isinstance(system, System | None), f"system= takes a System, such as System({system!r})")
        if system and system.scorer:
            chosen_scorer(system.scorer)  # Imports it, and refuses a bad one now.
        folder = checked_path(models, "models")
        self._folder = folder.absolute()
        self._folder_as_given = folder
        self._choice = system or System()
        self._channel = checked(channel, Channel, "channel")
        self._engine = Engine(checked(nj, int | None, "nj"))
        self._within_nj: AbstractContextManager[None] = one_blas_thread if nj else nullcontext()
        policy = Policy.chosen(p_target, c_miss, c_fa, threshold)
        self._matcher_of = partial(
            Matcher, choice=self._choice, policy=policy, engine=self._engine, listen=checked(listen, Listen, "listen")
        )
        with as_input_errors():
            self._matcher = self._matcher_of(ModelDirectory.open(folder))

    @classmethod
    def create(cls, models: str | os.PathLike[str], *, network: NetworkName | None = None, **options: Any) -> Self:
        """Makes an empty gallery on the built-in background, in a new or empty folder, and opens it.

        With a speaker `network`, which is "campplus" or an ONNX file, the gallery keeps a copy and decides by it.
        """
        background = builtin().directory
        cls(background.folder, **options)  # Refuses bad options before anything is written.
        folder = checked_path(models, "models")
        with as_input_errors():
            require_outside_models(folder, may_be_models=True)
            loaded = None if network is None else open_network(network)
            create_gallery(folder, background, loaded, known_network(loaded))
        return cls(models, **options)

    def _current(self, action: Callable[[Matcher], Result]) -> Result:
        """Runs an action on the present revision, since another process may have added or removed someone."""

        def on_revision(directory: ModelDirectory) -> Result:
            matcher = self._matcher
            if matcher.directory is not directory:
                matcher = self._matcher = self._matcher_of(directory)
            return action(matcher)

        with self._within_nj, as_input_errors():
            return reading(self._folder, on_revision, self._matcher.directory)

    def _ready(self, question: Callable[[Matcher], Decide]) -> tuple[Matcher, Decide]:
        """Opens all that a question needs before any audio is read, since a pipe cannot be read a second time."""

        def prepare(matcher: Matcher) -> tuple[Matcher, Decide]:
            decide = question(matcher)
            decide([])
            return matcher, decide

        return self._current(prepare)

    def _identifying(self, top: int = 1) -> tuple[Matcher, Decide]:
        require(checked(top, int, "top") >= 1, f"top={top} must be at least 1")
        return self._ready(lambda matcher: partial(matcher.identify, top=top))

    def _naming(self) -> Matcher:
        """Returns a matcher that can tell strangers from enrolled people, of whom there may be none yet."""
        matcher = self._current(lambda now: now)
        if len(matcher.directory.index):
            matcher, _ = self._identifying()
            problem = f"{self._folder} has no calibration for this system to tell strangers by; give threshold="
            require(matcher.calibrator or matcher.policy.threshold is not None, problem)
        return matcher

    def _verifying(self, speaker: str) -> tuple[Matcher, Decide]:
        return self._ready(lambda matcher: partial(matcher.verify, speaker))

    def _reader(self, matcher: Matcher, sample_rate: float | None) -> Read:
        front_end = matcher.directory.front_end

        def read(audio: Audio) -> list[Side]:
            with opened(audio, sample_rate) as source:
                sides = extract_speech(source, front_end, self._channel, keep_samples=matcher.network is not None)
                return [
                    Side(audio, own, has_several_voices(builtin(), source, own, front_end, self._channel))
                    for own in sides
                ]

        return read

    def _conversation(
        self, matcher: Matcher, sample_rate: float | None, audio: Audio, networks: Networks | None = None
    ) -> Conversation:
        with opened(audio, sample_rate) as source:
            return Conversation.of(
                source, self._channel, builtin(), matcher.directory.front_end, bool(matcher.network), networks
            )

    @property
    def speakers(self) -> list[str]:
        """The enrolled names, in the order of `score_features`."""
        return self._current(lambda now: list(map(display_name, sorted(own.name for own in now.directory.index))))

    @property
    def is_calibrated(self) -> bool:
        return self._current(lambda now: now.calibrator is not None)

    @property
    def costs(self) -> Costs:
        """The prior and the costs by which decisions are made."""
        return self._current(lambda now: now.policy.costs)

    def _front_end(self) -> FrontEnd:
        return self._current(lambda now: now.directory.front_end)

    def features(self, audio: Audio, sample_rate: float | None = None) -> np.ndarray:
        """Returns (frames of speech, D), by the front end that the models were made with."""
        return speech_of_voice(audio, sample_rate, self._front_end(), self._channel).frames

    def score_features(self, features: np.ndarray) -> np.ndarray:
        """Returns one score for each of `speakers`, from finished (frames, D) features."""
        matrix = _as_matrix(features)

        def score(now: Matcher) -> np.ndarray:
            gallery = now.gallery()
            return gallery.models.score(gallery.models.frames_of([matrix], "the features"))[0, gallery.by_name]

        return self._current(score)

    def embed(self, audio: Audio, sample_rate: float | None = None, *, scorer: Any = None) -> np.ndarray:
        """Returns the recording as one vector: by default the models' network's, an i-vector, or a supervector."""
        choice = System(scorer).overriding(self._choice)
        if scorer:
            chosen_scorer(scorer)
        network = self._current(lambda now: embedding_network(now.directory, choice))
        speech = speech_of_voice(audio, sample_rate, self._front_end(), self._channel, keep_samples=bool(network))
        require(len(speech.frames), f"{name_of(audio) or 'the audio'} holds no speech", AudioError)
        if network:
            return vector_of(network, speech)

        def vector(now: Matcher) -> np.ndarray:
            models = now.embedder(choice)
            return embed(models, models.frames_of([speech.frames]))[0]

        return self._current(vector)

    def identify(self, audio: Audio, sample_rate: float | None = None) -> Match:
        """Says who is speaking. The match's `speaker` is None unless it is accepted."""
        return self.rank(audio, sample_rate, top=1)[0]

    def rank(self, audio: Audio, sample_rate: float | None = None, *, top: int = 5) -> list[Match]:
        """Returns the `top` most likely speakers, best first. At most the first is accepted."""
        matcher, decide = self._identifying(top)
        with self._within_nj:
            return answer_one(self._reader(matcher, sample_rate), decide, audio)

    def verify(self, speaker: str, audio: Audio, sample_rate: float | None = None) -> Match:
        """Says whether this is the claimed speaker."""
        matcher, decide = self._verifying(speaker)
        with self._within_nj:
            return answer_one(self._reader(matcher, sample_rate), decide, audio)[0]

    def rank_all(self, recordings: Iterable[Audio], sample_rate: float | None = None, *, top: int = 5) -> list[Answer]:
        """Does `rank` for many recordings at once, on every thread. A bad one gets an error, and the others go on."""
        matcher, decide = self._identifying(top)
        with self._within_nj:
            return answer_all(self._reader(matcher, sample_rate), decide, list_of(recordings), self._engine)

    def verify_all(self, speaker: str, recordings: Iterable[Audio], sample_rate: float | None = None) -> list[Answer]:
        """Does `verify` for many recordings, as in `rank_all`."""
        matcher, decide = self._verifying(speaker)
        with self._within_nj:
            return answer_all(self._reader(matcher, sample_rate), decide, list_of(recordings), self._engine)

    def timeline(
        self,
        audio: Audio,
        sample_rate: float | None = None,
        *,
        speakers: int | None = None,
        segmenter: NetworkName | None = None,
    ) -> Timeline:
        """Says who speaks when. Strangers are numbered. `speakers` and `segmenter` are as in `diarize`."""
        speakers = checked_count(speakers)
        matcher = self._naming()
        with self._within_nj:
            conversation = self._conversation(matcher, sample_rate, audio, open_networks(matcher.network, segmenter))
            turns = named_turns(matcher, conversation, speakers)
        return Timeline.of(turns, conversation.seconds, audio, sample_rate, str(self._folder_as_given))

    def archive(
        self,
        recordings: Iterable[str | os.PathLike[str]],
        out: str | os.PathLike[str],
        *,
        speakers: int | None = None,
        engine: Engine | None = None,
        segmenter: NetworkName | None = None,
    ) -> Timelines:
        """Writes the timelines of files and folders as a data directory, or brings one up to date, and returns them."""
        matcher = self._naming()
        extractor = self._extractor(matcher, checked_count(speakers), None, segmenter)
        linker = Linker(builtin(), known_network(matcher.network))
        with self._within_nj:
            return write_archive(recordings, out, extractor, linker, matcher, engine or self._engine)

    def _extractor(
        self, matcher: Matcher, speakers: int | None, sample_rate: float | None, segmenter: NetworkName | None
    ) -> VoiceprintExtractor:
        networks = open_networks(matcher.network, segmenter)
        return VoiceprintExtractor(builtin, matcher.directory.front_end, self._channel, speakers, sample_rate, networks)

    def search(
        self,
        speaker: str,
        recordings: Iterable[Audio] | None = None,
        sample_rate: float | None = None,
        *,
        data: str | os.PathLike[str] | None = None,
        segmenter: NetworkName | None = None,
    ) -> Hits:
        """Returns the turns that may be this speaker's, best first. A folder stands for the audio in it.

        With `data`, it searches that `archive` instead, and opens no recording.
        """
        require((recordings is None) != (data is None), "search takes either recordings or data=")
        matcher, _ = self._verifying(speaker)
        with self._within_nj, as_input_errors():
            if data is not None:
                return search_archive(matcher, speaker, checked_path(data, "data"), builtin())
            found, errors = with_folders_opened(list_of(recordings))
            hits = search_recordings(matcher, speaker, self._extractor(matcher, None, sample_rate, segmenter), found)
        hits.errors[:0] = errors
        return hits

    def stream(self, sample_rate: float) -> Stream:
        """Returns a stream for live audio: `feed` it chunks, and ask for the `match` at any time."""

        def answer(window: np.ndarray) -> Match:
            matcher, _ = self._identifying()
            with self._within_nj:
                return latest_match(matcher, self._conversation(matcher, sample_rate, window))

        stream = Stream(sample_rate, answer)
        stream.match()  # Refuses an empty gallery or an unsuitable rate now.
        return stream

    @contextmanager
    def _writing(self) -> Iterator[tuple[Writer, ModelDirectory]]:
        with self._within_nj, as_input_errors(), writing(self._folder) as writer:
            yield writer, writer.directory

    def add(
        self,
        speaker: str,
        *recordings: Audio,
        sample_rate: float | None = None,
        turns: Turns | None = None,
        voice: str | None = None,
    ) -> Added:
        """Adds a speaker, or extends one. Returns how many of the recordings were new, as an int that says more.

        With `turns`, which are a `Timeline` or its file, it takes only what `voice` says while no one else speaks.
        """
        require(recordings, f"there is no recording of {speaker} to add")
        require((turns is None) == (voice is None), "turns= and voice= go together; give both")
        names = list(map(name_of, recordings))
        parts = [[] for _ in names] if turns is None or voice is None else parts_of_voice(turns, voice, names)
        self._current(lambda now: people.require_free_name(now.directory, speaker_id(speaker, now.directory)))
        front_end = self._front_end()
        simulation = self._current(lambda now: simulation_of(now.directory))
        has_network = self._current(lambda now: now.directory.network is not None)

        def read(number: int) -> people.NewRecording:
            audio = recordings[number]
            source, rate = audio, sample_rate
            if parts[number]:
                source, rate = samples_of_voice(audio, sample_rate, self._channel, parts[number])
            with opened(source, rate) as sound:
                sides = extract_speech(sound, front_end, self._channel, simulation, keep_samples=has_network)
                speech = only_side(sides, sound.name)
                is_music = is_mostly_music(builtin(), sound, speech, front_end, self._channel)
                # A timeline has found its voice to be one already, and the joins between turns would look like more.
                is_mixed = turns is None and has_several_voices(builtin(), sound, speech, front_end, self._channel)
            problem = f"{name_of(audio) or 'the audio'} is mostly music; nothing was added"
            require(not is_music, problem, AudioError)
            problem = f"{name_of(audio) or 'the audio'} holds no speech; nothing was added"
            require(speech.speech_frames >= FEWEST_FRAMES, problem, AudioError)
            return people.NewRecording(name_of(audio), speech, is_mixed)

        wanted = [number for number, own in enumerate(parts) if own or turns is None]
        given = list(self._engine.map(read, wanted, "reading"))
        with self._writing() as (writer, directory):
            require(
                directory.front_end == front_end, f"{self._folder} was enrolled anew meanwhile; add {speaker} again"
            )
            key = speaker_id(speaker, directory)
            new = people.only_new(directory, key, given)
            review = self._current(partial(Review, key=key, new=new))
            if new:
                with editing_speakers(writer, directory, self._engine) as edit:
                    people.add_recordings(directory, edit, key, new, self._engine)
            added = self._current(review.added)
        remark_on(added, speaker, self._folder)
        return added

    def recordings(self, speaker: str) -> list[people.Recording]:
        """Lists what a speaker was enrolled from, oldest first."""
        return self._current(
            lambda now: people.listed_recordings(now.directory, people.enrolled_key(now.directory, speaker))
        )

    def remove(
        self, *speakers: str, recording: Audio | people.Recording | None = None, sample_rate: float | None = None
    ) -> None:
        """Erases their data from the model directory, and from the cache of the folder recipe that made it.

        With `recording`, it erases only that one of a speaker's `recordings`: an entry, or its audio, id or name.
        """
        if recording is not None:
            require(len(speakers) == 1, "recording= takes one speaker")
            self._remove_recording(speakers[0], recording, sample_rate)
            return
        with self._writing() as (writer, directory):
            cohort = _own_cohort(directory)
            in_cohort = [name for name in speakers if isinstance(name, str) and name in cohort]
            keys = [name if name in in_cohort else people.enrolled_key(directory, name) for name in speakers]
            # The cache goes first, so that a removal that is cut short can be repeated.
            purge_cache(directory, list(people.names_in_cache(directory, keys)))
            with editing_speakers(writer, directory, self._engine) as edit:
                for key in keys:
                    edit.remove(key)
                    if key in cohort:
                        del edit.manifest.background.cohort[key]

    def _remove_recording(self, speaker: str, recording: Any, sample_rate: float | None) -> None:
        name = name_of(recording)
        content = None
        if isinstance(recording, people.Recording):
            name = recording.id
        else:
            # A name serves even if its file is gone or damaged.
            with suppress(AudioError) if isinstance(recording, str | os.PathLike) else nullcontext():
                content = people.digest_of(self.features(recording, sample_rate))
        with self._writing() as (writer, directory):
            key = people.enrolled_key(directory, speaker)
            found = people.find_recording(directory, key, name, content)
            if not found.date:  # A recipe may have enrolled it.
                purge_cache(directory, list(people.names_in_cache(directory, [key])))
            with editing_speakers(writer, directory, self._engine) as edit:
                people.remove_recording(directory, edit, key, found.id)

    def rename(self, speaker: str, name: str) -> None:
        """Gives a speaker another name, which no one else may have."""
        with self._writing() as (writer, directory):
            old = people.enrolled_key(directory, speaker)
            new = speaker_id(name, directory)
            if new == old:
                return
            cohort = _own_cohort(directory)
            require(
                new not in directory and new not in cohort, f"{name} is in {self._folder} already; choose another name"
            )
            people.require_free_name(directory, new)
            with editing_speakers(writer, directory, self._engine) as edit:
                people.rename(directory, edit, old, new)
                if old in cohort:
                    edit.manifest.background.cohort[new] = edit.manifest.background.cohort.pop(old)


def _own_cohort(directory: ModelDirectory) -> set[str]:
    """Returns the cohort's speakers but for the built-in ones, who are no one that the user knows."""
    shipped = builtin().directory.background.cohort
    return {name for name, member in directory.background.cohort.items() if member != shipped.get(name)}


def _as_matrix(features: Any) -> np.ndarray:
    with suppress(TypeError, ValueError):
        if (matrix := np.asarray(features)).dtype.kind in "fiu":
            return matrix
    raise InputError(f"the features must be a matrix of numbers, not {type(features).__name__}")

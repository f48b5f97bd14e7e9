"""Identifies and verifies speech against one revision of a model directory."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from speakerlib.data.dataset import BATCH_FRAMES
from speakerlib.data.frames import Frames, alone
from speakerlib.data.names import speaker_id
from speakerlib.errors import UnknownSpeakerError, require
from speakerlib.evaluation.ranking import REJECTED
from speakerlib.frontend.speech import Speech
from speakerlib.recognition.calibrator import Inputs, calibrator_for, system_of
from speakerlib.recognition.embedding import embedder
from speakerlib.recognition.gallery import Gallery, groups_holding
from speakerlib.recognition.model_set import Evidence, ModelSet, Pairs
from speakerlib.recognition.policy import FEWEST_FRAMES, NO_SPEECH, Match, People, Policy
from speakerlib.runtime.engine import Engine, batched
from speakerlib.scorers.registry import create_scorer
from speakerlib.store.directory import ModelDirectory
from speakerlib.store.records import GROUP_SIZE
from speakerlib.store.tables import Tables
from speakerlib.system import System

Groups = tuple[int, ...] | None  # Some groups of the directory's speakers; None is all.


class Matcher:
    """One revision, one system and one policy. An edit replaces a matcher whole, so threads may share it.

    It opens what each question needs, once. Asking about no speech at all does only that.
    """

    def __init__(self, directory: ModelDirectory, choice: System, policy: Policy, engine: Engine) -> None:
        self.directory = directory
        self.engine = engine
        self.system = system_of(directory, choice)
        self.calibrator = calibrator_for(directory, self.system)
        self.policy = policy.with_default(self.calibrator.c_fa) if self.calibrator else policy
        self._choice = choice
        self._tables = Tables(directory.folder)
        self._galleries: dict[tuple[int, Groups], Gallery] = {}
        self._embedders: dict[str, ModelSet] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A remote worker maps the stored tables itself."""
        return Matcher, (self.directory, self._choice, self.policy, Engine(1))

    def identify(self, speech: Iterable[Speech], top: int = 1, groups: Groups = None) -> list[list[Match]]:
        """Returns the `top` people for each recording, best first."""
        gallery = self.gallery(top, groups)
        return self._matches(gallery, gallery.people, speech, None, top)

    def verify(self, speaker: str, speech: Iterable[Speech]) -> list[list[Match]]:
        """Returns one match for each recording.

        A claim is tried on the model of that name or, without one, on the models of the person's utterances.
        """
        index = self.directory.index
        key = speaker_id(speaker, self.directory)
        require(key in self.directory, f"{speaker} is not enrolled in {self.directory.folder}", UnknownSpeakerError)
        own = index.place(key)
        places = index.places(key) if own is None else [own]
        groups = None if (1, None) in self._galleries else groups_holding(self.system, places)
        if groups:
            places = [groups.index(place // GROUP_SIZE) * GROUP_SIZE + place % GROUP_SIZE for place in places]
        people = People([key] * max(1, len(places)))
        return self._matches(self.gallery(groups=groups), people, speech, np.array(places, int), 1)

    def gallery(self, answers: int = 1, groups: Groups = None) -> Gallery:
        """Returns these groups of speakers, able to rank so many `answers`."""
        if answers <= (self._shortlist or answers):
            answers = 1  # Only a shortlist that is too short needs a gallery of its own.
        if (answers, groups) not in self._galleries:
            gallery = Gallery(self.directory, self.system, self.engine, answers, groups, self._tables)
            self._galleries[answers, groups] = gallery
        return self._galleries[answers, groups]

    def embedder(self, choice: System) -> ModelSet:
        if (key := repr(choice)) not in self._embedders:
            self._embedders[key] = embedder(self.directory, choice)
        return self._embedders[key]

    @cached_property
    def _shortlist(self) -> int | None:
        return self.system.shortlist or create_scorer(self.system.scorer).shortlist()

    @cached_property
    def calibration_inputs(self) -> Inputs | None:
        """The calibrator's first step, for the people of this revision."""
        if self.calibrator is None:
            return None
        return self.calibrator.inputs(lambda: self._galleries.get((1, None)) or self.gallery(groups=(0,)))

    def evidence(self, models: ModelSet, frames: Frames, pairs: Pairs | None) -> Evidence:
        """Returns the scores, with whatever else the calibrator needs."""
        return models.evidence(frames, pairs, measured=bool(self.calibrator and self.calibrator.needs_measures))

    def _matches(
        self, gallery: Gallery, people: People, speech: Iterable[Speech], claimed: np.ndarray | None, top: int
    ) -> list[list[Match]]:
        """`claimed` holds the columns of one person's models, and is None for identification."""
        models = gallery.ranking_models if claimed is None else gallery.models
        inputs = self.calibration_inputs
        rankings = []
        for batch in batched(speech, lambda own: len(own.frames), BATCH_FRAMES, gallery.batch_utterances):
            for own, ranking in zip(batch, self._decide(models, inputs, people, batch, claimed, top), strict=True):
                rankings.append(ranking if own.speech_frames or claimed is not None else [NO_SPEECH])
        return rankings

    def _decide(
        self,
        models: ModelSet,
        inputs: Inputs | None,
        people: People,
        speech: Sequence[Speech],
        claimed: np.ndarray | None,
        top: int,
    ) -> list[list[Match]]:
        """Scores one batch, calibrates the scores, and applies the policy."""
        if claimed is None or len(claimed):
            pairs = None if claimed is None else Pairs.each_on(len(speech), claimed)
            evidence = self.evidence(models, _frames_of(speech, models), pairs)
        else:  # The person's enrolment held no speech.
            evidence = Evidence(np.full((len(speech), 1), REJECTED), claimed)
        frames = np.array([len(own.frames) if own.speech_frames >= FEWEST_FRAMES else 0 for own in speech])
        llrs = self.calibrator.llrs(inputs(evidence), frames) if self.calibrator and inputs else None
        if evidence.columns.ndim == 1:
            return self.policy.matches(people, evidence.scores, llrs, frames, top)
        rankings = []
        for row, columns in enumerate(evidence.columns):  # A cascade gives each recording candidates of its own.
            own_llrs = None if llrs is None else llrs[[row]]
            rankings += self.policy.matches(people.among(columns), evidence.scores[[row]], own_llrs, frames[[row]], top)
        return rankings


def _frames_of(speech: Sequence[Speech], models: ModelSet) -> Frames:
    if len(speech) == 1:  # It may be hours long, so it is not copied.
        return alone(speech[0].frames, "the audio", models.ubm.dim, "the UBM")
    return models.frames_of([own.frames for own in speech])

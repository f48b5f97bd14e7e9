"""Identifies and verifies speech against one revision of a model directory."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from speakerlib.data.dataset import BATCH_FRAMES, BATCH_UTTERANCES
from speakerlib.data.frames import Frames, alone
from speakerlib.data.names import speaker_id
from speakerlib.data.vectors import with_vectors
from speakerlib.errors import UnknownSpeakerError, require
from speakerlib.evaluation.ranking import REJECTED
from speakerlib.frontend.speech import Speech
from speakerlib.networks.speaker import SpeakerNetwork
from speakerlib.recognition.calibrator import (
    NetworkCalibrator,
    QualityCalibrator,
    calibrator_for,
    stored_calibrators,
    system_of,
)
from speakerlib.recognition.embedding import embedder
from speakerlib.recognition.gallery import Gallery, groups_holding, network_for
from speakerlib.recognition.listening import MOST_PEOPLE_FOR_GMM, Listen, settled, until_sure
from speakerlib.recognition.model_set import Evidence, ModelSet, Pairs, References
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

    def __init__(
        self, directory: ModelDirectory, choice: System, policy: Policy, engine: Engine, listen: Listen = "as_needed"
    ) -> None:
        self.directory = directory
        self.engine = engine
        self.system = system_of(directory, choice)
        self.calibrator = calibrator_for(directory, self.system)
        self.policy = policy.with_default(self.calibrator.c_fa) if self.calibrator else policy
        self._choice = choice
        self._listen = listen
        self._tables = Tables(directory.folder)
        self._galleries: dict[tuple[int, Groups], Gallery] = {}
        self._embedders: dict[str, ModelSet] = {}
        self._found_references: list[References | None] = []

    def __reduce__(self) -> tuple[Any, ...]:
        """A remote worker maps the stored tables itself."""
        return Matcher, (self.directory, self._choice, self.policy, Engine(1), self._listen)

    def identify(self, speech: Iterable[Speech], top: int = 1, groups: Groups = None) -> list[list[Match]]:
        """Returns the `top` people for each recording, best first."""
        count = max(top, 2) if self._sparing else top  # The runner-up tells whether there is doubt.
        rankings = self._listened(
            lambda matcher, own: matcher._identify(own, count, groups), speech, len(self.directory.index)
        )
        return [ranking[:top] for ranking in rankings]

    def verify(self, speaker: str, speech: Iterable[Speech]) -> list[list[Match]]:
        """Returns one match for each recording.

        A claim is tried on the model of that name or, without one, on the models of the person's utterances.
        """
        return self._listened(lambda matcher, own: matcher._verify(speaker, own), speech, 1)

    @cached_property
    def _sparing(self) -> NetworkCalibrator | None:
        """The calibrator, if it can tell when the network has heard enough. A threshold is for all the speech."""
        may_stop = self.network and self._listen != "all" and self.policy.threshold is None
        return self.calibrator if may_stop and isinstance(self.calibrator, NetworkCalibrator) else None

    @cached_property
    def _gmm(self) -> "Matcher | None":
        """The matcher that answers before the network does."""
        systems = [own.system for own in stored_calibrators(self.directory) if isinstance(own, QualityCalibrator)]
        if not systems or len(self.directory.index) > MOST_PEOPLE_FOR_GMM:
            return None
        return Matcher(self.directory, System(**vars(systems[0])), self.policy, self.engine)

    def _listened(
        self, ask: Callable[["Matcher", Iterable[Speech]], list[list[Match]]], speech: Iterable[Speech], people: int
    ) -> list[list[Match]]:
        """Puts a question about so many people, with no more of a network's work than the answers need."""
        network, calibrator, costs = self.network, self._sparing, self.policy.costs
        if not (network and calibrator):
            return ask(self, speech)
        for matcher in filter(None, (self, self._gmm)):
            ask(matcher, [])
        rankings = []
        for batch in batched(speech, lambda own: len(own.frames), BATCH_FRAMES, BATCH_UTTERANCES):
            by_gmm = iter(ask(self._gmm, [own for own in batch if own.vector is None]) if self._gmm else ())
            for own in batch:
                sure = self._gmm and own.vector is None and settled(next(by_gmm), costs, calibrator.model, people)
                rankings.append(sure or until_sure(partial(ask, self), network, own, costs))
        return rankings

    def _identify(self, speech: Iterable[Speech], top: int, groups: Groups) -> list[list[Match]]:
        gallery = self.gallery(top, groups)
        return self._matches(gallery, gallery.people, speech, None, top)

    def _verify(self, speaker: str, speech: Iterable[Speech]) -> list[list[Match]]:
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

    @cached_property
    def network(self) -> SpeakerNetwork | None:
        """The directory's, if this system uses it. Speech must then come with its samples or its vector."""
        return network_for(self.directory, self.system)

    def embedder(self, choice: System) -> ModelSet:
        if (key := repr(choice)) not in self._embedders:
            self._embedders[key] = embedder(self.directory, choice)
        return self._embedders[key]

    @cached_property
    def _shortlist(self) -> int | None:
        return self.system.shortlist or create_scorer(self.system.scorer).shortlist()

    def _references(self, gallery: Gallery) -> References | None:
        """They are the same for any groups, so the first gallery to be asked about finds them for all."""
        if not self._found_references:
            self._found_references.append(self.calibrator.references(gallery) if self.calibrator else None)
        return self._found_references[0]

    def evidence(self, gallery: Gallery, frames: Frames, pairs: Pairs | None) -> Evidence:
        """Returns the scores of these pairs, or else of those who are ranked, with all that the calibrator needs."""
        models = gallery.ranking_models if pairs is None else gallery.models
        measured = bool(self.calibrator and self.calibrator.needs_measures)
        return models.evidence(frames, pairs, measured, self._references(gallery))

    def _matches(
        self, gallery: Gallery, people: People, speech: Iterable[Speech], claimed: np.ndarray | None, top: int
    ) -> list[list[Match]]:
        """`claimed` holds the columns of one person's models, and is None for identification."""
        self._references(gallery)  # They are opened even if there is no speech.
        rankings = []
        for batch in batched(speech, lambda own: len(own.frames), BATCH_FRAMES, gallery.batch_utterances):
            for own, ranking in zip(batch, self._decide(gallery, people, batch, claimed, top), strict=True):
                rankings.append(ranking if own.speech_frames or claimed is not None else [NO_SPEECH])
        return rankings

    def _decide(
        self, gallery: Gallery, people: People, speech: Sequence[Speech], claimed: np.ndarray | None, top: int
    ) -> list[list[Match]]:
        """Scores one batch, calibrates the scores, and applies the policy."""
        if claimed is None or len(claimed):
            pairs = None if claimed is None else Pairs.each_on(len(speech), claimed)
            evidence = self.evidence(gallery, _frames_of(speech, gallery.models, self.network), pairs)
        else:  # The person's enrolment held no speech.
            evidence = Evidence(np.full((len(speech), 1), REJECTED), claimed)
        frames = np.array([len(own.frames) if own.speech_frames >= FEWEST_FRAMES else 0 for own in speech])
        llrs = is_strange = None
        if self.calibrator:
            values, is_strange = self.calibrator.judge(evidence)
            llrs = self.calibrator.llrs(values, frames)
        if evidence.columns.ndim == 1:
            return self.policy.matches(people, evidence.scores, llrs, frames, top, is_strange)
        rankings = []
        for row, columns in enumerate(evidence.columns):  # A cascade gives each recording candidates of its own.
            own_llrs, own_strange = (None if table is None else table[[row]] for table in (llrs, is_strange))
            scores = evidence.scores[[row]]
            rankings += self.policy.matches(people.among(columns), scores, own_llrs, frames[[row]], top, own_strange)
        return rankings


def _frames_of(speech: Sequence[Speech], models: ModelSet, network: SpeakerNetwork | None) -> Frames:
    if len(speech) == 1:  # It may be hours long, so it is not copied.
        return with_vectors(alone(speech[0].frames, "the audio", models.ubm.dim, "the UBM"), speech, network)
    return with_vectors(models.frames_of([own.frames for own in speech]), speech, network)

"""Chooses the few enrolled people by whose scores the built-in calibration knows a gallery."""

from itertools import islice

import numpy as np

from speakerlib.recognition.gallery import Gallery
from speakerlib.recognition.model_set import Evidence, ModelSet, References
from speakerlib.recognition.quality import QualityModel, mutual_means
from speakerlib.store.index import Index
from speakerlib.store.records import Speaker

MOST_REFERENCES = 16
_SMALL_GALLERY = 256  # The whole index of so many models is quick to read.


def _candidates(index: Index) -> list[Speaker]:
    """Returns one model each of a few people. The choice and its order never depend on the order of enrolment.

    They go by the digests of their recordings. A large gallery first offers a few by the digests of their names.
    """
    offered = index if len(index) <= _SMALL_GALLERY else islice(index.in_bucket_order(), MOST_REFERENCES)
    by_person: dict[str, Speaker] = {}
    for speaker in sorted(offered, key=lambda own: (sorted(own.digests), own.name)):
        by_person.setdefault(speaker.person, speaker)
    return list(by_person.values())[:MOST_REFERENCES]


def tried_on_each_other(gallery: Gallery) -> tuple[ModelSet, Evidence]:
    """Returns a set that holds the candidates, and the evidence of each one's enrolment against each."""
    candidates = _candidates(gallery.directory.index)
    statistics = gallery.directory.statistics(candidates)
    models = gallery.models
    if {own.name for own in candidates} <= set(gallery.speakers):
        columns = np.array([gallery.speakers.index(own.name) for own in candidates])
    else:  # Converting these few costs less than opening all their groups.
        models = models.enrolled(statistics)
        columns = np.arange(len(candidates))
    return models, models.mutual_evidence(statistics, columns)


def references_of(gallery: Gallery, quality: QualityModel) -> References | None:
    """Returns those of the whole directory, whichever of its groups the gallery has opened. A lone person has none."""
    if len(gallery.directory.index) < 2:
        return None
    models, mutual = tried_on_each_other(gallery)
    kept = quality.different_people(mutual)
    if len(kept) < 2:
        return None
    return References(models, mutual.columns[kept], mutual_means(mutual.of_rows(kept).of_models(kept)))

"""The Python interface that needs no enrolled people. It works on the built-in background."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import compress

from speakerlib.audio.folders import with_folders_opened
from speakerlib.audio.reading import Channel, list_of, name_of
from speakerlib.builtin import builtin, known_network
from speakerlib.data.copies import NO_SIMULATION
from speakerlib.data.speech import Audio, extract_speech, only_side, opened
from speakerlib.diarization.conversation import Conversation
from speakerlib.diarization.grouping import Grouping, Member
from speakerlib.diarization.several_voices import has_several_voices
from speakerlib.diarization.turns import blind_turns, checked_count
from speakerlib.diarization.voiceprints import Linker, VoiceprintExtractor
from speakerlib.diarization.windows import open_networks
from speakerlib.frontend.speech import Speech
from speakerlib.networks.speaker import NetworkName, open_network
from speakerlib.recognition.answers import remark_on_several_voices
from speakerlib.recognition.comparison import Comparison, compare_by_network, compare_speech
from speakerlib.recognition.policy import DECISION_PRIOR, Policy
from speakerlib.reporting.archive import Timelines, write_archive
from speakerlib.reporting.timeline import Timeline
from speakerlib.runtime.engine import Engine, one_blas_thread
from speakerlib.runtime.options import checked
from speakerlib.training.enrolment import simulation_of


def compare(
    first: Audio,
    second: Audio,
    sample_rate: float | None = None,
    *,
    p_target: float = DECISION_PRIOR,
    c_miss: float = 1.0,
    c_fa: float | None = None,
    threshold: float | None = None,
    channel: Channel = None,
    network: NetworkName | None = None,
    nj: int | None = None,
) -> Comparison:
    """Says whether the same person is speaking in both. It stores nothing. The options are those of `Recognizer`."""
    background = builtin()
    policy = Policy.chosen(p_target, c_miss, c_fa, threshold)
    engine = Engine(checked(nj, int | None, "nj"))
    loaded = None if network is None else open_network(network)
    channel = checked(channel, Channel, "channel")
    simulation = NO_SIMULATION if loaded else simulation_of(background.directory)

    def read(audio: Audio) -> tuple[Speech, bool]:
        with opened(audio, sample_rate) as source:
            sides = extract_speech(source, background.front_end, channel, simulation, keep_samples=bool(loaded))
            speech = only_side(sides, source.name)
            return speech, has_several_voices(background, source, speech, background.front_end, channel)

    judge = (
        partial(compare_by_network, loaded, known_network(loaded)) if loaded else partial(compare_speech, background)
    )
    with one_blas_thread:
        both, is_mixed = zip(*engine.map(read, [first, second]), strict=True)
        comparison = judge(both, policy, engine)
    remark_on_several_voices(list(compress([first, second], is_mixed)))
    return replace(comparison, candidate=name_of(first) or "the first recording", several_voices=any(is_mixed))


def diarize(
    audio: Audio,
    sample_rate: float | None = None,
    *,
    speakers: int | None = None,
    channel: Channel = None,
    nj: int | None = None,
    network: NetworkName | None = None,
    segmenter: NetworkName | None = None,
) -> Timeline:
    """Says who speaks when, as numbered voices. `speakers` is their number, if it is known.

    With a speaker `network`, a segmentation network finds speech and overlap: `segmenter`, or else the published one.
    """
    speakers = checked_count(speakers)
    channel = checked(channel, Channel, "channel")
    engine = Engine(checked(nj, int | None, "nj"))
    networks = open_networks(network, segmenter)
    with opened(audio, sample_rate) as source:
        conversation = Conversation.of(source, channel, builtin(), builtin().front_end, networks=networks)
    with one_blas_thread:
        return Timeline.of(blind_turns(conversation, speakers, engine), conversation.seconds, audio, sample_rate)


def archive(
    recordings: Iterable[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    *,
    speakers: int | None = None,
    channel: Channel = None,
    nj: int | None = None,
    engine: Engine | None = None,
    network: NetworkName | None = None,
    segmenter: NetworkName | None = None,
) -> Timelines:
    """Writes the timelines of files and folders as a data directory, or brings one up to date, and returns them."""
    channel = checked(channel, Channel, "channel")
    networks = open_networks(network, segmenter)
    extractor = VoiceprintExtractor(builtin, builtin().front_end, channel, checked_count(speakers), networks=networks)
    linker = Linker(builtin(), known_network(extractor.network))
    with one_blas_thread:
        return write_archive(recordings, out, extractor, linker, None, engine or Engine(checked(nj, int | None, "nj")))


def grouping_for(channel: Channel, speakers: int | None, network: NetworkName | None, engine: Engine) -> Grouping:
    options = checked(channel, Channel, "channel"), checked_count(speakers), engine
    loaded = None if network is None else open_network(network)
    return Grouping(builtin(), *options, loaded, known_network(loaded))


def group(
    recordings: Iterable[Audio],
    sample_rate: float | None = None,
    *,
    speakers: int | None = None,
    channel: Channel = None,
    network: NetworkName | None = None,
    nj: int | None = None,
) -> list[Member]:
    """Sorts recordings of one person each by voice. A folder stands for the audio in it, and bad ones get errors."""
    engine = Engine(checked(nj, int | None, "nj"))
    grouping = grouping_for(channel, speakers, network, engine)
    found, errors = with_folders_opened(list_of(recordings))
    with one_blas_thread:
        return grouping.of_recordings(found, sample_rate) + [Member(None, error=error) for error in errors]

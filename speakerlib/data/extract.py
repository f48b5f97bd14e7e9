"""Turns a data directory of audio, or of Kaldi's raw features, into one of finished features."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speakerlib.audio.reading import Channel, audio_place, has_random_access
from speakerlib.data.copies import NO_SIMULATION, Simulation, background_sample
from speakerlib.data.dataset import COPIES, NO_SPEECH
from speakerlib.data.frames import require_finite
from speakerlib.data.speech import extract_speech, speech_of_clips
from speakerlib.errors import AudioError, InputError, first_few, require
from speakerlib.frontend.chain import features_of_cepstra
from speakerlib.frontend.settings import RECORD, FrontEnd
from speakerlib.frontend.speech import NO_CEPSTRA, Speech
from speakerlib.kaldi.data_dir import Clip, read_clips, read_optional, read_speakers, require_folder, write_speakers
from speakerlib.kaldi.lists import write_table
from speakerlib.kaldi.script import Entry, read_script
from speakerlib.kaldi.sources import is_command
from speakerlib.kaldi.writing import archive_of
from speakerlib.kernels.buffers import aligned_copy
from speakerlib.runtime.engine import Engine, batched
from speakerlib.runtime.files import output_folder, stamp, write_json

log = logging.getLogger(__name__)

SPANS = "utt2spans"  # Where in each utterance its kept frames lie.
_BYTES_PER_SECOND = 32000
TASK_BYTES = 4 << 20
TASK_UTTERANCES = 32


def _from_audio(front_end: FrontEnd, channel: Channel, simulation: Simulation, clips: list[Clip]) -> dict[str, Speech]:
    extract = partial(extract_speech, front_end=front_end, channel=channel, simulation=simulation, check_speech=False)
    utterances = speech_of_clips(clips, extract).required()
    return {
        key: speech._replace(cepstra=NO_CEPSTRA) for key, speech in utterances.items()
    }  # A worker need not send them.


def _from_raw(front_end: FrontEnd, described: bool, pairs: list[tuple[Entry, Entry]]) -> dict[str, Speech]:
    utterances = {}
    for features, vad in pairs:
        cepstra = features.read()
        voiced = vad.read()
        require(cepstra.ndim == 2 or not cepstra.size, f"{features.where} is a vector, not a matrix of features")
        require(
            voiced.size == len(cepstra),
            f"{vad.where} has {voiced.size} VAD decisions for {len(cepstra)} frames; compute the VAD again",
        )
        require(np.isin(voiced, (0, 1)).all(), f"{vad.where} holds values other than 0 and 1")
        require_finite(cepstra, features.where)
        frames = np.empty((0, 0), np.float32)
        if cepstra.size:
            require(
                not described or cepstra.shape[1] == front_end.mfcc.num_ceps,
                f"{features.where} has {cepstra.shape[1]} dimensions, but num-ceps is {front_end.mfcc.num_ceps}",
            )
            frames = features_of_cepstra(aligned_copy(cepstra), cepstra.shape[1], voiced.ravel() == 1, front_end)
        seconds = len(cepstra) * front_end.mfcc.frame_shift / 1000
        utterances[features.key] = Speech(frames, np.flatnonzero(voiced), seconds, len(frames))
    return utterances


def _inseparable(clips: Iterable[Clip], require_files: bool) -> Iterator[list[Clip]]:
    """Groups the clips of each recording that has to be read from its start, such as a command's or an MP3."""
    recordings = defaultdict(list)
    for clip in clips:
        recordings[clip.source].append(clip)
    for parts in recordings.values():
        first = parts[0]
        if require_files and not is_command(first.source):
            file = audio_place(first)[0]
            require(os.path.isfile(file), f"{first.where}: {file} is not a file; a command must end in |", AudioError)
        if len(parts) > 1 and has_random_access(first):
            yield from ([clip] for clip in parts)
        else:
            yield parts


def bytes_in(source: str) -> int:
    """A file's size, or a guess for what is no file."""
    return (stamp(source) or (TASK_BYTES // 8,))[0]


def _bytes_of_work(clips: list[Clip]) -> int:
    total = 0
    for clip in clips:
        if clip.end > 0:
            total += int(_BYTES_PER_SECOND * (clip.end - clip.start))
        else:
            total += bytes_in(clip.source)
    return total


def audio_tasks(data: Path, require_files: bool = True) -> list[list[Clip]]:
    """The utterances of a data directory of audio, in lists of about equal work."""
    require((data / "wav.scp").is_file(), f"{data} has neither wav.scp nor feats.scp")
    clips = read_clips(data)
    require(clips, f"{data / 'wav.scp'} lists no utterances")
    groups = _inseparable((clips[key] for key in sorted(clips)), require_files)
    return [list(chain(*task)) for task in batched(groups, _bytes_of_work, TASK_BYTES, TASK_UTTERANCES)]


def uses_raw_features(data: Path, front_end: FrontEnd) -> bool:
    return (data / "feats.scp").is_file() and (data / "vad.scp").is_file() and front_end.can_use_kaldi_feats


def starts_from_audio(data: Path, front_end: FrontEnd) -> bool:
    return (data / "wav.scp").is_file() and not uses_raw_features(data, front_end)


def sampled(simulation: Simulation, data: Path) -> Simulation:
    """Of a background, only so much is copied as back ends learn from."""
    if not (simulation.conditions and (data / "wav.scp").is_file() and (clips := read_clips(data))):
        return simulation
    return replace(simulation, sample=background_sample(read_speakers(data, clips)))


def _extract(
    data: Path, front_end: FrontEnd, channel: Channel, described: bool, simulation: Simulation, engine: Engine
) -> tuple[list[str], Iterator[dict[str, Speech]]]:
    """The utterances' ids, and their features as they are computed."""
    if uses_raw_features(data, front_end):
        require(
            not simulation.conditions, f"conditions= needs audio, but these features would come from {data}/feats.scp"
        )
        log.info("%s: starting from Kaldi's feats.scp and vad.scp", data)
        entries = read_script(data / "feats.scp")
        vads = read_script(data / "vad.scp")
        require(entries, f"{data / 'feats.scp'} is empty")
        missing = [key for key in entries if key not in vads]
        require(not missing, f"{data / 'vad.scp'} lacks {len(missing)} of the utterances: {first_few(missing)}")
        pairs = list(batched(((entries[key], vads[key]) for key in sorted(entries)), lambda _: 1, TASK_UTTERANCES))
        return list(entries), engine.map(partial(_from_raw, front_end, described), pairs, "features")
    if not (data / "wav.scp").is_file() and (data / "feats.scp").is_file():
        if (data / "vad.scp").is_file():
            raise InputError(f"{data} has no wav.scp; its raw features need features=kaldi_sid")
        raise InputError(f"{data} has no wav.scp; add a vad.scp if its features are raw, or else use them as they are")
    require(
        channel != "each",
        "channel=each does not fit a data directory, whose utterances have one speaker each; "
        "give each side a line in segments, with its channel as the fifth field",
    )
    log.info("%s: starting from wav.scp", data)
    tasks = audio_tasks(data)
    keys = [clip.key for task in tasks for clip in task]
    return keys, engine.map(partial(_from_audio, front_end, channel, simulation), tasks, "features")


class _Stored(NamedTuple):
    offset: int
    frames: int
    dim: int
    seconds: float
    spans: str


def _spans(positions: np.ndarray) -> str:
    """The first number of each run of positions, and the number after its last."""
    is_kept = np.zeros(positions[-1] + 3, bool)  # From the frame before the first to the one after the last.
    is_kept[1:][positions] = True
    (edges,) = (is_kept[1:] != is_kept[:-1]).nonzero()
    return " ".join(map(str, edges.tolist()))


def _write_archive(path: Path, results: Iterable[dict[str, Speech]]) -> tuple[dict[str, _Stored], dict[str, int]]:
    """The utterances that hold speech, and the offsets of their copies."""
    stored = {}
    copy_offsets: dict[str, int] = {}
    with path.open("wb") as stream:
        for batch in results:
            spoken = {key: speech for key, speech in batch.items() if len(speech.frames)}
            copies = {
                f"{key}/{copy.piece:04d}/{copy.condition}": copy.frames
                for key, speech in spoken.items()
                for copy in speech.copies
            }
            content, offsets = archive_of({key: speech.frames for key, speech in spoken.items()} | copies)
            start = stream.tell()
            stream.write(content)
            copy_offsets |= {key: start + offsets[key] for key in copies}
            for key, speech in spoken.items():
                length, dim = speech.frames.shape
                stored[key] = _Stored(start + offsets[key], length, dim, speech.seconds, _spans(speech.positions))
    return stored, copy_offsets


def make_features(
    data: Path,
    out: Path,
    front_end: FrontEnd,
    engine: Engine,
    channel: Channel = None,
    described: bool = False,
    simulation: Simulation = NO_SIMULATION,
) -> None:
    """`described` says that the MFCC and VAD options are those that Kaldi's raw features, if any, were made with."""
    require_folder(data)
    require(not out.resolve().is_relative_to(data.resolve()), f"out={out} lies in data={data}; choose another folder")
    theirs = any((out / name).exists() for name in ("wav.scp", "vad.scp", "feats.scp", "utt2spk", "final.dubm"))
    ours = (out / NO_SPEECH).exists() and not (out / "vad.scp").exists()
    require(ours or not theirs, f"{out} holds data that this step did not write; choose another out=")
    keys, results = _extract(data, front_end, channel, described, simulation, engine)
    speakers = read_speakers(data, keys)
    sexes = read_optional(data, "spk2gender")
    described = described or not uses_raw_features(data, front_end)
    # A new name leaves the earlier feats.scp whole until the moment that it is replaced.
    archive = out.resolve() / f"feats.{os.urandom(4).hex()}.ark"
    with output_folder(out, "feats.scp", optional=["feats.????????.ark", "spk2gender", COPIES]) as staging:
        stored, copies = _write_archive(staging / archive.name, results)
        examples = {entry.dim: f"{key} gives {entry.dim}" for key, entry in stored.items()}
        require(len(examples) < 2, f"{data} mixes feature dimensions: {', '.join(examples.values())}")
        silent = sorted(set(keys) - set(stored))
        require(stored, f"none of the {len(keys)} utterances in {data} holds speech: {first_few(silent)}")
        if silent:
            log.warning(
                "%d utterances hold no speech, and their trials will be rejections: %s", len(silent), first_few(silent)
            )
        write_table(staging / "feats.scp", ((key, f"{archive}:{entry.offset}") for key, entry in stored.items()))
        write_table(staging / "utt2num_frames", ((key, str(entry.frames)) for key, entry in stored.items()))
        write_table(staging / "utt2dur", ((key, f"{entry.seconds:.3f}") for key, entry in stored.items()))
        write_table(staging / SPANS, ((key, entry.spans) for key, entry in stored.items()))
        write_table(staging / NO_SPEECH, ((key, speakers[key]) for key in silent))
        write_speakers(staging, {key: speakers[key] for key in stored}, sexes)
        write_json(staging / RECORD, front_end.record(described))
        if copies:
            write_table(staging / COPIES, ((key, f"{archive}:{offset}") for key, offset in copies.items()))
    log.info("%s: %d utterances, %d frames", out, len(stored), sum(entry.frames for entry in stored.values()))

"""Turns a data directory of audio, or of Kaldi's raw features, into one of finished features."""

import logging
import os
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speakerlib.audio.reading import Channel, audio_place, naming, opened, read_clip
from speakerlib.data.dataset import NO_SPEECH
from speakerlib.data.frames import require_finite
from speakerlib.errors import InputError, first_few, require
from speakerlib.frontend.chain import features_of_cepstra, features_of_samples
from speakerlib.frontend.settings import RECORD, FrontEnd
from speakerlib.kaldi.data_dir import Clip, read_clips, read_optional, read_speakers, require_folder, write_speakers
from speakerlib.kaldi.lists import write_table
from speakerlib.kaldi.script import Entry, read_script
from speakerlib.kaldi.sources import is_command
from speakerlib.kaldi.writing import archive_of
from speakerlib.kernels.buffers import aligned_copy
from speakerlib.runtime.engine import Engine, batched
from speakerlib.runtime.files import output_folder, stamp, write_json

log = logging.getLogger(__name__)

_TASK_BYTES = 4 << 20
_TASK_UTTERANCES = 32


class Utterance(NamedTuple):
    key: str
    frames: np.ndarray
    seconds: float


def from_audio(front_end: FrontEnd, channel: Channel, clips: Iterable[Clip]) -> list[Utterance]:
    """Consecutive clips of one recording share its opening, so its command runs once."""
    utterances, rate = [], front_end.mfcc.sample_frequency
    for _, group in groupby(clips, lambda clip: clip.source):
        parts = list(group)
        with opened(parts[0]) as sound:
            for clip in parts:
                with naming(clip):
                    samples = read_clip(sound, clip, rate, channel)
                    utterances.append(Utterance(clip.key, features_of_samples(samples, front_end), len(samples) / rate))
    return utterances


def _from_raw(front_end: FrontEnd, described: bool, pairs: list[tuple[Entry, Entry]]) -> list[Utterance]:
    utterances = []
    for features, vad in pairs:
        cepstra, voiced = features.read(), vad.read()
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
        utterances.append(Utterance(features.key, frames, len(cepstra) * front_end.mfcc.frame_shift / 1000))
    return utterances


def _audio_tasks(clips: Iterable[Clip]) -> Iterator[list[Clip]]:
    """Lists of clips of about equal work. The clips of a command or an archive's entry stay together."""

    def read_whole(clip: Clip) -> bool:
        return is_command(clip.source) or audio_place(clip)[1] > 0

    recordings: dict[str, list[Clip]] = {}
    for clip in clips:
        recordings.setdefault(clip.source if read_whole(clip) else clip.key, []).append(clip)

    def size(parts: list[Clip]) -> int:
        clip = parts[0]
        if read_whole(clip):
            return len(parts) * _TASK_BYTES // 8
        return int(32000 * (clip.end - clip.start)) if clip.end > 0 else (stamp(clip.source) or (0,))[0]

    for group in batched(recordings.values(), size, _TASK_BYTES, _TASK_UTTERANCES):
        yield [clip for parts in group for clip in parts]


def audio_tasks(data: Path) -> list[list[Clip]]:
    """The utterances of a data directory of audio, in lists of about equal work for `from_audio`."""
    require((data / "wav.scp").is_file(), f"{data} has neither wav.scp nor feats.scp")
    clips = read_clips(data)
    require(clips, f"{data / 'wav.scp'} lists no utterances")
    for clip in {clip.source: clip for clip in clips.values() if not is_command(clip.source)}.values():
        file = audio_place(clip)[0]
        require(os.path.isfile(file), f"{clip.where}: {file} is not a file; a command must end in |")
    return list(_audio_tasks(clips[key] for key in sorted(clips)))


def uses_raw_features(data: Path, front_end: FrontEnd) -> bool:
    return (data / "feats.scp").is_file() and (data / "vad.scp").is_file() and front_end.can_use_kaldi_feats


def _extract(
    data: Path, front_end: FrontEnd, channel: Channel, described: bool, engine: Engine
) -> tuple[list[str], Iterator[list[Utterance]]]:
    """The utterances' ids, and their features as they are computed."""
    if uses_raw_features(data, front_end):
        log.info("%s: starting from Kaldi's feats.scp and vad.scp", data)
        entries, vads = read_script(data / "feats.scp"), read_script(data / "vad.scp")
        require(entries, f"{data / 'feats.scp'} is empty")
        missing = [key for key in entries if key not in vads]
        require(not missing, f"{data / 'vad.scp'} lacks {len(missing)} of the utterances: {first_few(missing)}")
        pairs = list(batched(((entries[key], vads[key]) for key in sorted(entries)), lambda _: 1, _TASK_UTTERANCES))
        return list(entries), engine.map(partial(_from_raw, front_end, described), pairs, "features")
    if not (data / "wav.scp").is_file() and (data / "feats.scp").is_file():
        raw = (data / "vad.scp").is_file()
        remedy = "its raw features need features=kaldi_sid" if raw else "add a vad.scp if its features are raw"
        raise InputError(f"{data} has no wav.scp; {remedy}{'' if raw else ', or else use them as they are'}")
    log.info("%s: starting from wav.scp", data)
    tasks = audio_tasks(data)
    keys = [clip.key for task in tasks for clip in task]
    return keys, engine.map(partial(from_audio, front_end, channel), tasks, "features")


def make_features(
    data: Path, out: Path, front_end: FrontEnd, engine: Engine, channel: Channel = None, described: bool = False
) -> None:
    """`described` says that the MFCC and VAD options are those that Kaldi's raw features, if any, were made with."""
    require_folder(data)
    require(not out.resolve().is_relative_to(data.resolve()), f"out={out} lies in data={data}; choose another folder")
    theirs = any((out / name).exists() for name in ("wav.scp", "vad.scp", "feats.scp", "utt2spk", "final.dubm"))
    ours = (out / NO_SPEECH).exists() and not (out / "vad.scp").exists()
    require(ours or not theirs, f"{out} holds data that this step did not write; choose another out=")
    keys, results = _extract(data, front_end, channel, described, engine)
    speakers, sexes = read_speakers(data, keys), read_optional(data, "spk2gender")
    described = described or not uses_raw_features(data, front_end)
    # A new name leaves the earlier feats.scp whole until the moment that it is replaced.
    archive = out.resolve() / f"feats.{os.urandom(4).hex()}.ark"
    earlier: list[Path] = []

    def delete_earlier() -> None:
        for path in earlier:
            path.unlink(missing_ok=True)

    with output_folder(out, "feats.scp", delete_earlier) as staging:
        earlier += out.glob("feats.????????.ark") if ours else ()
        offsets, lengths, seconds, dims = {}, {}, {}, {}
        with (staging / archive.name).open("wb") as stream:
            for batch in results:
                spoken = [utterance for utterance in batch if len(utterance.frames)]
                (content, places), start = archive_of({key: frames for key, frames, _ in spoken}), stream.tell()
                stream.write(content)
                for key, frames, duration in spoken:
                    offsets[key], lengths[key], seconds[key] = start + places[key], len(frames), duration
                    dims[frames.shape[1]] = key
        require(
            len(dims) < 2, f"{data} mixes feature dimensions: " + ", ".join(f"{k} gives {d}" for d, k in dims.items())
        )
        silent = sorted(set(keys) - set(offsets))
        require(offsets, f"none of the {len(keys)} utterances in {data} holds speech: {first_few(silent)}")
        if silent:
            log.warning(
                "%d utterances hold no speech, and their trials will be rejections: %s", len(silent), first_few(silent)
            )
        write_table(staging / "feats.scp", ((key, f"{archive}:{offset}") for key, offset in offsets.items()))
        write_table(staging / "utt2num_frames", ((key, str(count)) for key, count in lengths.items()))
        write_table(staging / "utt2dur", ((key, f"{duration:.3f}") for key, duration in seconds.items()))
        write_table(staging / NO_SPEECH, ((key, speakers[key]) for key in silent))
        write_speakers(staging, {key: speakers[key] for key in offsets}, sexes)
        write_json(staging / RECORD, front_end.record(described))
        if ours and not (staging / "spk2gender").exists():
            earlier.append(out / "spk2gender")
    log.info("%s: %d utterances, %d frames", out, len(offsets), sum(lengths.values()))

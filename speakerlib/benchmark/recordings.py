"""The benchmark's audio, made from a recipe's data directories."""

from itertools import cycle, islice
from pathlib import Path

import soundfile
import soxr

from speakerlib.kaldi.data_dir import Clip, by_speaker, read_clips, read_speakers, write_data_dir
from speakerlib.runtime.files import atomic_file

RATE = 16_000
SETS = ("train", "enroll", "test")
# By the file's suffix: FFmpeg's container, codec and bits per second.
CODECS = {"mp3": ("mp3", "mp3", 64_000), "m4a": ("ipod", "aac", 64_000), "opus": ("ogg", "libopus", 24_000)}
_LONGEST_TURN_SECONDS = 9


def _copied(source: str, copy: Path) -> str:
    samples, rate = soundfile.read(source)
    soundfile.write(copy, soxr.resample(samples, rate, RATE).clip(-1, 1), RATE, "PCM_16")
    return str(copy)


def wav_copies(data: Path, out: Path) -> None:
    """Copies the data directories with 16-bit WAV audio, which Kaldi reads."""
    for name in SETS:
        if (out / name / "utt2spk").exists():
            continue
        (out / name).mkdir(parents=True, exist_ok=True)
        clips = read_clips(data / name)
        speakers = read_speakers(data / name, clips)
        copies = [
            (Clip(key, _copied(clip.source, out / name / f"{number}.wav")), speakers[key])
            for number, (key, clip) in enumerate(clips.items())
        ]
        write_data_dir(out / name, copies, {})


def write_turns(path: Path, data: Path, voices: int, seconds: int) -> None:
    """Writes a recording in which the first speakers take turns. Each turn is the start of one of their utterances."""
    clips = read_clips(data)
    utterances = by_speaker(read_speakers(data, clips))
    speakers = cycle([cycle(utterances[name]) for name in sorted(utterances)[:voices]])
    left = seconds * RATE
    with atomic_file(path) as stream, soundfile.SoundFile(stream, "w", RATE, 1, "PCM_16", format="WAV") as sound:
        while left:
            clip = clips[next(next(speakers))]
            samples, _ = soundfile.read(clip.source, min(left, _LONGEST_TURN_SECONDS * RATE), dtype="int16")
            sound.write(samples)
            left -= len(samples)


def write_parts(wav: Path, seconds: int, folder: Path) -> None:
    """Cuts a recording into files. Each has another offset, since an archive would notice copies."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, samples in enumerate(soundfile.blocks(wav, seconds * RATE, dtype="int16")):
        soundfile.write(folder / f"{number}.wav", samples[number:], RATE)


def encode(wav: Path, path: Path) -> None:
    import av

    kind, codec, bit_rate = CODECS[path.suffix.removeprefix(".")]
    with av.open(wav) as source, atomic_file(path) as stream, av.open(stream, "w", format=kind) as target:
        track = target.add_stream(codec, source.streams.audio[0].rate, layout="mono", bit_rate=bit_rate)
        assert isinstance(track, av.AudioStream)
        for frame in source.decode(audio=0):
            target.mux(track.encode(frame))
        target.mux(track.encode(None))


def linked_files(data: Path, count: int, folder: Path) -> Path:
    """Returns a folder of so many of the data directory's files, which repeat if they are too few."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, clip in enumerate(islice(cycle(read_clips(data).values()), count)):
        if not (link := folder / f"{number}.wav").exists():
            link.hardlink_to(clip.source)
    return folder

"""A data directory of audio, whose features are computed batch by batch and never stored."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from speakerlib.audio.reading import Channel, naming, open_clip
from speakerlib.audio.sound import Sound
from speakerlib.data.extract import audio_tasks, from_audio
from speakerlib.data.frames import Frames, join
from speakerlib.data.recordings import Heard, hear_clip, only_voice
from speakerlib.errors import AudioError
from speakerlib.frontend.settings import FrontEnd
from speakerlib.kaldi.data_dir import Clip


class AudioBatch(NamedTuple):
    """Utterances that a worker can load by itself."""

    clips: list[Clip]
    front_end: FrontEnd
    channel: Channel

    @property
    def keys(self) -> list[str]:
        return [clip.key for clip in self.clips]

    def load(self, dim: int, against: str) -> Frames:
        utterances = from_audio(self.front_end, self.channel, self.clips)
        return join([utterance.frames for utterance in utterances], [clip.where for clip in self.clips], dim, against)

    def listen(self) -> tuple[dict[str, Heard], list[AudioError]]:
        """Hears the utterances as single files are heard: speech is checked for, and a bad one stops no other."""
        voices = {}
        errors = []
        for _, group in groupby(sorted(self.clips, key=attrgetter("source", "start")), attrgetter("source")):
            clips = list(group)
            try:
                with open_clip(clips[0]) as sound:
                    for clip in clips:
                        try:
                            voices[clip.key] = self._voice(sound, clip)
                        except AudioError as error:
                            errors.append(error)
            except AudioError as error:
                errors.append(error)
        return {key: voices[key] for key in self.keys if key in voices}, errors

    def _voice(self, sound: Sound, clip: Clip) -> Heard:
        with naming(clip.source, clip.where):
            return only_voice(hear_clip(sound, clip, self.front_end, self.channel, check_speech=True))


def holds_only_audio(folder: Path) -> bool:
    """Kaldi's raw features, which come with a vad.scp, are of no use for scoring either."""
    finished = (folder / "feats.scp").exists() and not (folder / "vad.scp").exists()
    return (folder / "wav.scp").is_file() and not finished


class AudioDataset:
    """Serves wherever a `Dataset` is tested."""

    def __init__(self, folder: Path, front_end: FrontEnd, channel: Channel, require_files: bool) -> None:
        self.folder = folder
        self.script = folder / ("segments" if (folder / "segments").exists() else "wav.scp")
        self.silent: dict[str, str] = {}  # Only listening will tell.
        self._tasks = [AudioBatch(clips, front_end, channel) for clips in audio_tasks(folder, require_files)]
        self.entries = {clip.key: clip for task in self._tasks for clip in task.clips}

    def batches(self, keys: Iterable[str], most: int) -> Iterator[AudioBatch]:
        """These utterances, in the order of `entries`."""
        wanted = set(keys)
        for task in self._tasks:
            clips = [clip for clip in task.clips if clip.key in wanted]
            for start in range(0, len(clips), most):
                yield task._replace(clips=clips[start : start + most])

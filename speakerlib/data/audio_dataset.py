"""A data directory of audio, whose features are computed batch by batch and never stored."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from speakerlib.audio.reading import Channel
from speakerlib.data.extract import audio_tasks
from speakerlib.data.frames import Frames, join
from speakerlib.data.speech import Utterances, extract_speech, speech_of_clips
from speakerlib.data.vectors import with_vectors
from speakerlib.frontend.settings import FrontEnd
from speakerlib.kaldi.data_dir import Clip
from speakerlib.networks.speaker import SpeakerNetwork


class AudioBatch(NamedTuple):
    """Utterances that a worker can load by itself."""

    clips: list[Clip]
    front_end: FrontEnd
    channel: Channel
    network: SpeakerNetwork | None = None  # If vectors may be asked for.

    @property
    def keys(self) -> list[str]:
        return [clip.key for clip in self.clips]

    def extract(self, check_speech: bool = True) -> Utterances:
        extract = partial(extract_speech, front_end=self.front_end, channel=self.channel, check_speech=check_speech)
        return speech_of_clips(self.clips, partial(extract, keep_samples=self.network is not None))

    def load(self, dim: int, against: str) -> Frames:
        """Returns the frames that `speakerlib features` would store. Any bad recording is an error."""
        speech = self.extract(check_speech=False).required().values()
        frames = join([own.frames for own in speech], [clip.where for clip in self.clips], dim, against)
        return with_vectors(frames, speech, self.network)


def holds_only_audio(folder: Path) -> bool:
    """Kaldi's raw features, which come with a vad.scp, are of no use for scoring either."""
    finished = (folder / "feats.scp").exists() and not (folder / "vad.scp").exists()
    return (folder / "wav.scp").is_file() and not finished


class AudioDataset:
    """Serves wherever a `Dataset` is tested."""

    def __init__(
        self,
        folder: Path,
        front_end: FrontEnd,
        channel: Channel,
        require_files: bool,
        network: SpeakerNetwork | None = None,
    ) -> None:
        self.folder = folder
        self.script = folder / ("segments" if (folder / "segments").exists() else "wav.scp")
        self.silent: dict[str, str] = {}  # It is unknown until the audio is read.
        self._tasks = [AudioBatch(clips, front_end, channel, network) for clips in audio_tasks(folder, require_files)]
        self.entries = {clip.key: clip for task in self._tasks for clip in task.clips}

    def batches(self, keys: Iterable[str], most: int) -> Iterator[AudioBatch]:
        """Yields these utterances, in the order of `entries`."""
        wanted = set(keys)
        for task in self._tasks:
            clips = [clip for clip in task.clips if clip.key in wanted]
            for start in range(0, len(clips), most):
                yield task._replace(clips=clips[start : start + most])

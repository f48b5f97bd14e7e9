"""Places decoded frames at the times that a player shows.

Frames follow each other sample by sample for as long as their timestamps roughly agree. Where the timestamps move away
and stay away, the frames are shifted: later to leave a gap, or earlier to overlap what came before.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import av

from speakerlib.audio.sound import MAX_HOURS, MOST_DAMAGE
from speakerlib.errors import AudioError, require

# All in seconds.
JITTER = 0.05  # Coarse time bases and live recorders put healthy timestamps this far off.
_LOOKAHEAD = 3.0  # A jump that is undone within this time was a wrong timestamp.
_LONGEST_OVERLAP = 10.0  # A clock that goes further back has been reset.
_LONGEST_OVERLAP_IF_JOINABLE = 1.0  # Files of some formats may simply be joined, each with its own clock.
_LONGEST_OGG_PAGE = 2.0
_LONGEST_GAP = MAX_HOURS * 3600


class Frame(NamedTuple):
    samples: av.AudioFrame
    time: float | None  # By the container's clock, if it tells.
    seconds: float
    skipped_seconds: float = 0.0  # The most sound that the bytes which FFmpeg skipped before this frame could hold.


class Clock:
    def __init__(self, origin: float, kind: av.ContainerFormat) -> None:
        """`origin` is the timestamp at which a player shows 0:00."""
        self._origin = self._first_origin = origin
        self._is_joinable = bool(kind.flags & av.format.Flags.ts_discont.value)
        self._is_ogg = kind.name == "ogg"

    def placed(self, frames: Iterator[Frame]) -> Iterator[tuple[av.AudioFrame, float]]:
        """Yields each frame with its shift: the seconds by which it plays later than the count of samples says."""
        ahead: deque[Frame] = deque()
        counted = shift = lost = 0.0
        while frame := (ahead.popleft() if ahead else next(frames, None)):
            samples, time, seconds, skipped_seconds = frame
            due = self._origin + counted + shift
            if time is not None and (abs(time - due) > JITTER or skipped_seconds):
                _fill(ahead, frames)
                jump = self._lasting_jump(frame, ahead, due)
                if self._is_reset(jump, time):
                    self._origin += jump
                else:
                    shift += jump
                    lost += jump if 0 < jump <= skipped_seconds else 0
                require(shift <= _LONGEST_GAP, f"its sound pauses for over the limit of {MAX_HOURS} hours", AudioError)
            counted += seconds
            yield samples, shift
        problem = f"the file is damaged; {lost:.1f} of {lost + counted:.1f} s of its sound are lost"
        require(lost <= MOST_DAMAGE * (lost + counted), problem, AudioError)
        require(-shift <= counted / 2, "the file is damaged; its timestamps hide most of its sound", AudioError)

    def _lasting_jump(self, first: Frame, ahead: deque[Frame], due: float) -> float:
        """Returns how much later than `due` the first frame plays, or 0 if the frames ahead do not confirm a jump."""
        lags = []
        for frame in (first, *ahead):
            if frame.time is not None:
                lags.append(frame.time - due)
            due += frame.seconds
        if self._is_ogg and abs(lags[0]) <= JITTER:  # After damage, FFmpeg counts on from the old time for one page.
            return next((lag for lag in lags if JITTER < lag <= first.skipped_seconds), 0.0)
        return 0.0 if any(abs(lag) <= JITTER for lag in lags) else lags[0]

    def _is_reset(self, jump: float, time: float) -> bool:
        """Returns whether a new clock starts here, so that the sound simply goes on."""
        margin = _LONGEST_OGG_PAGE if self._is_ogg else JITTER  # A new clock shows only after its first page.
        if jump < 0 and time <= self._first_origin + margin:
            return True
        if self._is_joinable:
            return not -_LONGEST_OVERLAP_IF_JOINABLE <= jump <= _LONGEST_GAP
        return jump < -_LONGEST_OVERLAP


def _fill(ahead: deque[Frame], frames: Iterator[Frame]) -> None:
    seconds = sum(frame.seconds for frame in ahead)
    while seconds < _LOOKAHEAD and (frame := next(frames, None)):
        ahead.append(frame)
        seconds += frame.seconds

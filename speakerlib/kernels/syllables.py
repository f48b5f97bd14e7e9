"""From the cues of `speech_cues` to the frames that hold speech. Times are in frames of 10 ms, levels in decibels."""

from speakerlib.kernels.common import zeros
from speakerlib.kernels.jit import In, Out, inline, kernel
from speakerlib.kernels.simd import LANES, Pointer, Vector, address, bits, load, maximum, minimum, store, where
from speakerlib.kernels.speech_cues import CHANGE, HELD, HELD_LAG, LEVEL, MOVEMENT, MOVEMENT_LAG, PITCH

MARGIN = 128  # Zeros at both ends of each track, more than any window reaches: outside the recording is silence.

# What marks a frame as part of a vowel.
_SYLLABLE_RISE = 6.0
_WORD_RISE = 5.0
_EVEN_LEVEL = 6.0
_PITCHED = 0.21
_SOME_MOVEMENT = 3.0
_CLEAR_MOVEMENT = 5.0
_LEAST_CHANGE = 0.13
_MOST_HELD = 0.45

# So many vowel frames within this reach are speech.
_VOWEL_FRAMES = 4
_VOWEL_REACH = 30

# Which frames around the vowels are kept.
_PHRASE_REACH = 100
_LEAST_RISE = 4.0
_SHARE_OF_RISE = 0.4
_DYNAMIC_RANGE = 55.0
_FROZEN = 0.05


@inline
def _lowest(track: Pointer, before: int, after: int) -> Vector:
    lowest = load(track, LANES)
    for t in range(-before, after + 1):
        lowest = minimum(lowest, load(track + t, LANES))
    return lowest


@inline
def _highest(track: Pointer, reach: int) -> Vector:
    highest = load(track, LANES)
    for t in range(1, reach + 1):
        highest = maximum(highest, maximum(load(track + -t, LANES), load(track + t, LANES)))
    return highest


@inline
def _sum(track: Pointer, reach: int) -> Vector:
    total = load(track, LANES)
    for t in range(1, reach + 1):
        total = total + (load(track + -t, LANES) + load(track + t, LANES))
    return total


@inline
def _mean(track: Pointer, reach: int) -> Vector:
    return _sum(track, reach) * (1 / (2 * reach + 1))


@inline
def _background(level: Pointer, reach: int) -> Vector:
    """The level that the sound falls to on both sides. Silence on one side alone does not lower it."""
    return maximum(_lowest(level, reach, 0), _lowest(level, 0, reach))


@inline
def _is_vowel(cues: Pointer, stride: int) -> Vector:
    """1 or 0."""
    level = cues + LEVEL * stride
    movement = cues + (MOVEMENT * stride + MOVEMENT_LAG // 2)  # Centred on this frame.
    held = cues + HELD * stride

    rises = _lowest(level, 1, 1) - _background(level, 20) > _SYLLABLE_RISE
    pitched = _mean(cues + PITCH * stride, 2) > _PITCHED
    voiced = rises & pitched & (_highest(movement, 15) > _SOME_MOVEMENT)

    # A deep or creaky voice shows no harmonics in one frame, so its formants must move for the whole syllable.
    stays_up = _lowest(level, 7, 7) - _background(level, 60) > _WORD_RISE
    articulated = stays_up & (load(movement, LANES) > _CLEAR_MOVEMENT)

    # A beep stands still, if only for a moment. A vowel may too, if it then glides into the next without a gap.
    changes = _lowest(cues + CHANGE * stride, 4, 4) > _LEAST_CHANGE
    glides = articulated & pitched & (_highest(level, 7) - _lowest(level, 7, 7) < _EVEN_LEVEL)

    # Hum and engines keep their harmonics for longer than a syllable.
    passes = maximum(_mean(held, 3), _mean(held + HELD_LAG, 3)) < _MOST_HELD
    return _ones((((voiced | articulated) & changes) | glides) & passes)


@inline
def _ones(mask: Vector) -> Vector:
    return where(mask, zeros() + 1.0, 0.0)


@inline
def _is_speech(cues: Pointer, stride: int, peaks: Pointer) -> Vector:
    """1 or 0. Speech stands out from the background by a share of what the loudest vowel near it does."""
    peak = _highest(peaks, _PHRASE_REACH)
    near_vowel = peak > 0.0
    if not bits(near_vowel):
        return zeros()
    level = cues + LEVEL * stride
    background = maximum(_background(level, _PHRASE_REACH), peak - _DYNAMIC_RANGE)
    loud = load(level, LANES) - background > maximum((peak - background) * _SHARE_OF_RISE, _LEAST_RISE)
    alive = _highest(cues + CHANGE * stride, 3) > _FROZEN
    return _ones(near_vowel & loud & alive)


@kernel
def find_speech(cues: In, vowels: Out, peaks: Out, speech: Out) -> None:
    """Sets `speech` to 1 or 0 for each frame. All tracks have a MARGIN, and the last three start as zeros."""
    stride = cues.shape[1]
    frames = range(MARGIN, stride - MARGIN, LANES)
    for t in frames:
        store(address(vowels) + t, _is_vowel(address(cues) + t, stride))
    for t in frames:
        vowel_level = load(address(cues) + (LEVEL * stride + t), LANES) * load(address(vowels) + t, LANES)
        enough = _sum(address(vowels) + t, _VOWEL_REACH) >= _VOWEL_FRAMES
        store(address(peaks) + t, where(enough, vowel_level, 0.0))
    for t in frames:
        store(address(speech) + t, _is_speech(address(cues) + t, stride, address(peaks) + t))

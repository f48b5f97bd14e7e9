"""The front end's options. MFCC and VAD options have Kaldi's names, and its defaults but for dither."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from speakerlib.errors import InputError, require

log = logging.getLogger(__name__)

MIN_RATE = 1000
RECORD = "front_end.json"  # Says how the features in, or behind, a folder were made.
_INTERCHANGEABLE = ("dither", "first_channel", "upsample")  # Features that differ only in these fit the same models.


@dataclass(frozen=True)
class Mfcc:
    sample_frequency: float = 16000.0
    frame_length: float = 25.0
    frame_shift: float = 10.0
    dither: float = 0.0
    preemphasis_coefficient: float = 0.97
    remove_dc_offset: bool = True
    window_type: Literal["povey", "hamming", "hanning", "rectangular", "sine", "blackman"] = "povey"
    blackman_coeff: float = 0.42
    snip_edges: bool = True
    num_mel_bins: int = 23
    low_freq: float = 20.0
    high_freq: float = 0.0
    num_ceps: int = 13
    use_energy: bool = True
    energy_floor: float = 0.0
    raw_energy: bool = True
    cepstral_lifter: float = 22.0

    def __post_init__(self) -> None:
        nyquist = self.sample_frequency / 2
        usable = MIN_RATE <= self.sample_frequency <= 192000
        require(usable, f"sample_frequency={self.sample_frequency:g} must be {MIN_RATE} to 192000 Hz")
        require(16 <= self.window_size <= 16384, f"frame_length={self.frame_length:g} ms must span 16 to 16384 samples")
        require(1 <= self.shift <= 16384, f"frame_shift={self.frame_shift:g} ms must span 1 to 16384 samples")
        require(3 <= self.num_mel_bins <= 256, f"num_mel_bins={self.num_mel_bins} must be 3 to 256")
        require(1 <= self.num_ceps <= self.num_mel_bins, f"num_ceps={self.num_ceps} must be 1 to num_mel_bins")
        require(0 <= self.preemphasis_coefficient <= 1, "preemphasis_coefficient must be 0 to 1")
        require(
            0 <= self.low_freq < self.top_frequency <= nyquist,
            f"low_freq={self.low_freq:g} and high_freq={self.high_freq:g} must rise within 0 to {nyquist:g} Hz",
        )

    @property
    def window_size(self) -> int:
        return int(self.sample_frequency * 0.001 * self.frame_length)

    @property
    def shift(self) -> int:
        return int(self.sample_frequency * 0.001 * self.frame_shift)

    @property
    def fft_size(self) -> int:
        return 1 << (self.window_size - 1).bit_length()

    @property
    def first_centre(self) -> int:
        """The sample in the middle of frame 0."""
        return self.window_size // 2 if self.snip_edges else self.shift // 2

    @property
    def top_frequency(self) -> float:
        return self.high_freq if self.high_freq > 0 else self.sample_frequency / 2 + self.high_freq


@dataclass(frozen=True)
class Vad:
    """`threshold` is Kaldi's compute-vad. `gaussians` keeps the louder of two Gaussians fitted to the log energy.

    Both take any loud sound for speech, which `speech` does not. The two energy options are for `threshold` alone.
    """

    method: Literal["speech", "threshold", "gaussians", "none"] = "threshold"
    energy_threshold: float = 5.0
    energy_mean_scale: float = 0.5
    frames_context: int = 0
    proportion_threshold: float = 0.6

    def __post_init__(self) -> None:
        require(self.frames_context >= 0, "frames_context of the VAD cannot be negative")
        require(0 < self.proportion_threshold < 1, "proportion_threshold of the VAD must be between 0 and 1")


@dataclass(frozen=True)
class FrontEnd:
    """MFCCs, then deltas, then VAD and normalisation in either order. The defaults are Kaldi's sid chain."""

    mfcc: Mfcc = field(default_factory=Mfcc)
    vad: Vad = field(default_factory=Vad)
    drop_c0: bool = False
    delta_order: int = 2
    delta_window: int = 3
    norm: Literal["none", "utterance", "sliding", "warp"] = "sliding"
    norm_vars: bool = False
    norm_window: int = 300
    norm_before_vad: bool = True
    first_channel: bool = False  # Of several channels take channel 0, as Kaldi does, unless one is chosen.
    upsample: bool = False  # Take audio from 8 kHz up. It suits models that have learnt the telephone condition.

    def __post_init__(self) -> None:
        require(0 <= self.delta_order <= 4, f"delta_order={self.delta_order} must be 0 to 4")
        require(1 <= self.delta_window <= 100, f"delta_window={self.delta_window} must be 1 to 100")
        require(2 <= self.norm_window <= 100000, f"norm_window={self.norm_window} must be 2 to 100000 frames")
        require(self.mfcc.num_ceps > self.drop_c0, "drop_c0 leaves nothing of num_ceps=1")

    @property
    def can_use_kaldi_feats(self) -> bool:
        """Kaldi's raw features have C0 and a threshold VAD, and are made for the sid chain, with its CMN or without."""
        sid_norm = self.norm == "none" or (self.norm == "sliding" and self.norm_before_vad)
        return self.vad.method == "threshold" and not self.drop_c0 and sid_norm

    def record(self, with_mfcc: bool = True) -> dict[str, Any]:
        """Features that Kaldi made may have unknown MFCC and VAD options; their record leaves those out."""
        return {key: value for key, value in asdict(self).items() if with_mfcc or key not in ("mfcc", "vad")}


def require_same_front_end(
    a: Mapping[str, Any] | None, a_name: object, b: Mapping[str, Any] | None, b_name: object
) -> None:
    """Compares what both records state. Features from elsewhere have no record."""
    if a and b and ("mfcc" in a) != ("mfcc" in b):
        log.warning(
            "%s and %s may differ in their MFCC options; mfcc_conf= records those of Kaldi's features", a_name, b_name
        )
    for key, value in (a or {}).items():
        other = (b or {}).get(key, value)
        if isinstance(value, dict) and isinstance(other, dict):
            require_same_front_end(value, a_name, other, b_name)
        elif value == other or key in _INTERCHANGEABLE:
            continue
        elif key == "method" and {value, other} == {"speech", "gaussians"}:
            # They keep much the same frames of clean speech, so a model made with one can score the other's.
            difference = f"{a_name} has features.vad.method={value}, but {b_name} has features.vad.method={other}"
            log.warning("%s; speakerlib features ubm=MODELS/final.dubm makes features that match", difference)
        else:
            raise InputError(
                f"{a_name} and {b_name} come from different front ends ({key}={value} against {key}={other}); "
                "make both with the same features= settings"
            )

"""The keys that several commands take."""

from dataclasses import dataclass, replace
from typing import Literal

from speakerlib.errors import require
from speakerlib.gmm.em import Em
from speakerlib.system import PLAIN


@dataclass(frozen=True)
class FileOutput:
    """Declares that a key names a file to write."""

    suffixes: tuple[str, ...]  # The formats that the command has. A suffix that promises another is refused.
    side_files: tuple[str, ...] = ()  # Endings that are added to the name for further files.
    is_folder_for_many: bool = False  # Whether it names a folder where audio= is a folder, or several files.


@dataclass(frozen=True)
class FolderOutput:
    """Declares that a key names a folder to write."""

    files: tuple[str, ...] | None = None  # What a run replaces there. None is all that earlier runs wrote.
    is_models: bool = False  # Whether the folder becomes a model directory, and so may be one already.


@dataclass(frozen=True)
class Key:
    """A word of the command line. A dotted name, such as em.seed, admits its whole group."""

    name: str
    value: str  # What the help shows after "=": a placeholder or the default. A flag has none.
    help: str
    as_typed: bool = False  # Hydra would read 1_2 as 12, and stumble over "," "=" and accents in a path or a name.
    repeats: bool = False
    needs: str | None = None  # The key without which this one would do nothing.
    is_path: bool = False
    output: FileOutput | FolderOutput | None = None  # A path without one is an input, which no output may replace.
    is_for_research: bool = False  # The help lists such keys last.

    def __post_init__(self) -> None:
        assert self.output or self.name != "out", "declare out= with out_file or out_folder, so that it is guarded"

    @property
    def group(self) -> str:
        return self.name.partition(".")[0]

    def __str__(self) -> str:
        return f"{self.name}={self.value}" if self.value else self.name


def path_key(name: str, value: str, help: str, repeats: bool = False) -> Key:
    return Key(name, value, help, as_typed=True, repeats=repeats, is_path=True)


def text_key(name: str, value: str, help: str, repeats: bool = False) -> Key:
    return Key(name, value, help, as_typed=True, repeats=repeats)


def for_research(*keys: Key) -> tuple[Key, ...]:
    return tuple(replace(key, is_for_research=True) for key in keys)


def out_file(
    help: str, suffixes: tuple[str, ...], side_files: tuple[str, ...] = (), is_folder_for_many: bool = False
) -> Key:
    output = FileOutput(suffixes, side_files, is_folder_for_many)
    return Key("out", "FILE", help, as_typed=True, is_path=True, output=output)


def out_folder(help: str, name: str = "out", files: tuple[str, ...] | None = None, is_models: bool = False) -> Key:
    return Key(name, "DIR", help, as_typed=True, is_path=True, output=FolderOutput(files, is_models))


@dataclass(frozen=True)
class Settings:
    """The single values of the configuration, with their defaults."""

    nj: int | None = None
    channel: int | Literal["mix", "each"] | None = None
    conditions: list[str] | Literal["all"] | None = None
    listen: Literal["as_needed", "all"] = "as_needed"
    sample: bool = False
    cohort_size: int = 256
    top: int = 5
    speakers: int | None = None
    collar: float | None = None
    threshold: float | None = None
    p_target: float | None = None  # None is 0.01 for the DCF and 0.5 for decisions.
    c_miss: float = 1.0
    c_fa: float | None = None  # None is 1 for the DCF, and the calibration's for decisions.
    builtin: bool = True
    default: bool = False
    replace: bool = False
    port: int = 8750
    max_mb: float = 128
    max_seconds: float = 3600

    def __post_init__(self) -> None:
        require(self.top >= 1, f"top={self.top} must be at least 1")


DEFAULT_PRESET = "tuned"  # As in conf/config.yaml.

MODELS = path_key("models", "DIR", "a model directory")
DATA = path_key("data", "DIR", "a Kaldi data directory")
TRIALS = path_key("trials", "FILE", "a trial list")
SCORES = path_key("scores", "FILE", "a score file", repeats=True)
TABLE_SUFFIXES = (".tsv", ".csv", ".json", ".txt")
OUT_FILE = out_file("the file to write", (".txt",))
OUT_TABLE = out_file("write here instead of to stdout; .tsv, .csv or .json chooses the format", TABLE_SUFFIXES)
OUT_DIR = out_folder("the folder to write")
OUT_MODELS = out_folder("the model directory to write", is_models=True)
SPEAKER = text_key("speaker", "NAME", "a person's name", repeats=True)
AUDIO = path_key("audio", "PATH ...", "audio files, folders of them, or - for stdin; audio= may be left out", True)

NJ = Key("nj", "N", "the most threads or workers to use; by default every core")
ENGINE = Key("engine", "local", "or dask, to use a cluster; engine.KEY=VALUE sets its options", is_for_research=True)
CHANNEL = Key("channel", "N", "of audio whose channels differ: 0, 1, ... or mix")
CHANNEL_OR_EACH = Key("channel", "N", f"{CHANNEL.help}; each gives a result for each side of a call")
CHANNEL_OR_SIDES = Key("channel", "N", "0, 1, ... or mix; by default each side of a call is read from its channel")
NETWORK = path_key("network", "NAME", "a speaker network: campplus, which is downloaded once, or an ONNX file")
LISTEN = Key("listen", "as_needed", "or all, which makes the models' network hear all the speech, and takes longer")
SEGMENTER = path_key(
    "segmenter", "FILE", "with a speaker network, pyannote's segmentation-3.0 as ONNX; by default it is downloaded once"
)
SPEAKERS = Key("speakers", "N", "the number of voices, if you know it; otherwise it is estimated")
TOP = Key("top", str(Settings.top), "answers for each utterance")
THRESHOLD = Key("threshold", "X", "decide on the score: below X, the voice is not accepted")
_C_MISS = Key("c_miss", f"{Settings.c_miss:g}", "the cost of rejecting the right speaker")
DCF = (
    Key("p_target", "0.01", "the DCF's prior of a target trial"),
    _C_MISS,
    Key("c_fa", "1", "the cost of accepting a wrong one"),
)
DECISION = (
    Key("p_target", "0.5", "the prior that a claim is true, or that the voice is enrolled"),
    _C_MISS,
    Key("c_fa", "X", "the cost of accepting a wrong one; 4 with the built-in background, and otherwise 1"),
    THRESHOLD,
)

SCORER_OPTION = Key("scorer.KEY", "VALUE", "an option of the scorer", is_for_research=True)
SELECTOR = Key(
    "selector", PLAIN.selector, "or hash or sq, which evaluate only some of the UBM's components", is_for_research=True
)
SYSTEM = for_research(
    Key("scorer", "NAME", "see speakerlib scorers. Without it, the system that the models are calibrated for, or gmm"),
    SCORER_OPTION,
    SELECTOR,
    Key("top_c", str(PLAIN.top_c), "components for each frame"),
    Key("norm", PLAIN.norm, "or z, t, zt, s, as; needs models that were enrolled with a cohort"),
    Key("norm_top", str(PLAIN.norm_top), "cohort members for each test"),
    Key("frame_step", str(PLAIN.frame_step), "N scores only every Nth frame of a test, which is faster"),
    Key("shortlist", "N", "for very large galleries: identify among the N speakers whom a fast pass picks"),
)
_OWN_FRONT_END = for_research(
    Key("features", DEFAULT_PRESET, "or mfcc24_warp, mfcc39_cmvn, kaldi_sid"),
    Key("features.KEY", "VALUE", "an option of the preset, such as features.mfcc.sample_frequency=8000"),
    path_key("mfcc_conf", "FILE", "Kaldi's mfcc.conf; implies features=kaldi_sid"),
    path_key("vad_conf", "FILE", "Kaldi's vad.conf; likewise"),
    path_key("ubm", "FILE", "a final.dubm. Kaldi's implies features=kaldi_sid, and one of ours brings its front end"),
)
FRONT_END = (*_OWN_FRONT_END, CHANNEL)
SIMULATION = for_research(
    Key("conditions", "[NAME,...]", "simulated copies to make too: room, noise, babble, phone; or all, or [] for none"),
    path_key("noises", "DIR", "recorded noises, to use beside the simulated ones"),
    path_key("rooms", "DIR", "recorded impulse responses, likewise"),
)
SAMPLE = Key(
    "sample", "false", "true copies only so much as a background needs", needs="conditions", is_for_research=True
)
EM = for_research(
    Key("em.num_gauss", str(Em.num_gauss), "Gaussians, or auto to suit the amount of speech"),
    Key("em.num_iters", str(Em.num_iters), "passes at the full size"),
    Key("em.num_frames", str(Em.num_frames), "a larger corpus is sampled"),
    Key("em.variance_floor", str(Em.variance_floor), "as a share of each dimension's overall variance"),
    Key("em.seed", str(Em.seed), "for the sample and the splits"),
)

RECIPE = Key("recipe", "NAME", "one of those that speakerlib run --help lists")
EXP = out_folder("where a recipe writes everything; exp/NAME by default", name="exp")
PREPARE = Key("prepare.KEY", "VALUE", "an option of the corpus")
# These shape the system that a recipe builds.
OWN_SYSTEM = for_research(
    *_OWN_FRONT_END,
    NETWORK,
    *SIMULATION,
    *EM,
    Key("ubm_sizes", "[N,...]", "run everything for each of these em.num_gauss"),
    Key("cohort_size", str(Settings.cohort_size), "background utterances that the models keep for norm="),
    Key("scorers", "[NAME,...]", "the systems to compare"),
    Key("scorer", "NAME", "run this scorer only"),
    *SYSTEM[1:],
)
# run.sh gives every stage the same words, so each stage takes them all.
OF_RECIPES = (
    EXP,
    PREPARE,
    CHANNEL,
    *OWN_SYSTEM,
    TOP,
    THRESHOLD,
    *DCF,
    Key("builtin", "true", "false keeps the folder and builtin recipes from using the built-in background"),
    Key("study", "NAME", "a recipe whose own tables and plots are added", is_for_research=True),
    ENGINE,
    Key("--force", "", "make again what is up to date"),
)

"""Tunes diarization on conversations assembled from the first part, and measures it on the last and on real ones."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from speakerlib.audio.conditions import CONDITIONS, Condition, Simulator, Sounds
from speakerlib.audio.folders import audio_files
from speakerlib.audio.samples import samples_of
from speakerlib.builtin import builtin
from speakerlib.data.speech import Audio, opened, speech_of_voice
from speakerlib.diarization.conversation import FRAME_SECONDS, Conversation
from speakerlib.diarization.separation import SAME_VOICE, Voice, merged, parts_in
from speakerlib.diarization.tuning import Tuning
from speakerlib.diarization.turns import stretches
from speakerlib.diarization.windows import Networks, open_networks
from speakerlib.errors import require
from speakerlib.evaluation.diarization import Errors, diarization_errors
from speakerlib.frontend.music import is_music
from speakerlib.frontend.speech import Speech
from speakerlib.kaldi.data_dir import Clip, read_clips
from speakerlib.kaldi.rttm import RttmTurn, read_rttms
from speakerlib.pipeline.experiment import Experiment
from speakerlib.recipes.conversations import fitting
from speakerlib.recipes.conversations.assembling import RATE, STYLES, Reader, conversations_of, readers_in
from speakerlib.recipes.conversations.naming import grouping_figures, naming_figures
from speakerlib.recipes.conversations.searching import search_figures
from speakerlib.reporting.diarization import errors_table
from speakerlib.reporting.report import Section
from speakerlib.reporting.tables import Metrics, Table
from speakerlib.runtime.engine import Engine

# How far each parameter is moved, down and up, to see whether a better value lies near.
_STEPS = {"same_voice": 0.4, "small_voice": 3, "small_voice_allowance": 1, "pause": 0.2, "margin": 0.05}
_CUTTING_STEPS = {"change_cost": 30, "same_distance": 0.15, "same_mean_distance": 1}
_COUNTED_STEPS = {"counted_caution": 0.5}
_MUSIC_SECONDS = 40
_SPOKEN_CLIPS = 300

Example = tuple[Conversation, list[Voice], list[RttmTurn]]  # A conversation, its parts, and its true turns.


def _with_parts(conversation: Conversation, turns: list[RttmTurn]) -> Example:
    return conversation, list(parts_in(conversation, conversation.sides, Engine(1))), turns


def _example(audio: Audio, turns: list[RttmTurn], networks: Networks | None) -> Example:
    with opened(audio, RATE) as source:
        return _with_parts(Conversation.of(source, "mix", builtin(), builtin().front_end, networks=networks), turns)


def _errors(examples: Iterable[Example], is_counted: bool = False, tuning: Tuning | None = None) -> Errors:
    errors = []
    for conversation, parts, turns in examples:
        own = tuning or conversation.tuning
        speakers = len({turn.speaker for turn in turns}) if is_counted else None
        voices = merged(builtin(), parts, speakers, SAME_VOICE, own)
        errors.append(diarization_errors(turns, list(stretches(voices, range(len(voices)), conversation.seconds, own))))
    return Errors.pooled(errors)


def assembled(readers: dict[str, Reader], minutes: float, networks: Networks | None) -> dict[str, list[Example]]:
    return {
        name: [_example(samples, turns, networks) for samples, turns in conversations_of(readers, style, minutes)]
        for name, style in STYLES.items()
    }


def real(folder: Path, networks: Networks | None) -> dict[str, list[Example]]:
    truth = read_rttms(folder)
    files = {path.stem: path for path in audio_files(folder) if path.stem in truth}
    require(files, f"{folder} has no recording whose name, without its suffix, is an id in its RTTM files")
    return {name: [_example(path, truth[name], networks)] for name, path in files.items()}


def error_table(examples: dict[str, list[Example]]) -> Table:
    every = [example for own in examples.values() for example in own]
    errors = {name: _errors(own) for name, own in examples.items()}
    errors |= {"pooled": _errors(every), "pooled, with speakers=": _errors(every, is_counted=True)}
    return errors_table(errors, "conversations", pooled=False)


def tuning_section(examples: Sequence[Example], form: str) -> Section:
    tuning = examples[0][0].tuning
    rows = []
    for name, step in (_STEPS | _COUNTED_STEPS | ({} if examples[0][0].networks else _CUTTING_STEPS)).items():
        value = getattr(tuning, name)
        rates = []
        for changed in (tuning._replace(**{name: value + sign * step}) for sign in (-1, 0, 1)):
            own = examples
            if name in _CUTTING_STEPS:
                own = [_with_parts(replace(one, tuning=changed), turns) for one, _, turns in examples]
            rates.append(_errors(own, name in _COUNTED_STEPS, changed).metrics()["der_percent"])
        rows.append([name, f"{value:g}", f"{step:g}", *(f"{rate:.1f}" for rate in rates)])
    table = Table(["parameter", "value", "step", "DER % a step lower", "DER %", "DER % a step higher"], rows)
    return Section(f"Tuning, {form}", table, text=f"Fitted here, pair_weights is {fitting.pair_weights(examples)}.")


def _speech(samples: np.ndarray) -> Speech:
    return speech_of_voice(samples, RATE, builtin().front_end, None)


def _pieces(folder: str) -> dict[str, np.ndarray]:
    return {path.stem: samples_of(Clip("", str(path)), RATE) for path in audio_files(Path(folder))}


def _music_weights(music: Sequence[np.ndarray], clips: Sequence[Clip]) -> list[float]:
    """Fits on speech that is clean, damaged or over quiet music, and on music that is clean or on a telephone."""
    random = np.random.default_rng(0)
    over_music = Condition(noise=1, recorded=1, snr_db=(8, 20))

    def copies(samples: np.ndarray, conditions: Iterable[Condition]) -> Iterator[Speech]:
        simulator = Simulator(samples, RATE, random, Sounds(noises=music))
        return map(_speech, [samples, *map(simulator.copy, conditions)])

    damages = [over_music, *(replace(condition, recorded=0) for condition in CONDITIONS.values())]
    spoken = [
        own for clip in clips[:: len(clips) // _SPOKEN_CLIPS + 1] for own in copies(samples_of(clip, RATE), damages)
    ]
    played = [own for piece in music for own in copies(piece[: _MUSIC_SECONDS * RATE], [Condition(telephone=1)])]
    return fitting.music_weights(spoken, played)


def music_section(info: dict[str, Any], clips: Sequence[Clip]) -> Section:
    tests = (
        {name: _speech(piece) for name, piece in _pieces(info["test_music"]).items()} if "test_music" in info else {}
    )
    rows = [[name, f"{100 * FRAME_SECONDS * np.sum(~is_music(own)) / own.seconds:.0f}"] for name, own in tests.items()]
    weights = _music_weights(list(_pieces(info["music"]).values()), clips) if "music" in info else None
    text = f"Fitted here, the weights and the offset are {weights}." if weights else ""
    return Section("Music", Table(["piece", "counted as speech %"], rows), text=text, name="music")


def sections(experiment: Experiment, results: Sequence[Metrics]) -> list[Section]:
    info = experiment.info
    tuned_on, measured_on = (readers_in(Path(info["parts"][place])) for place in (0, -1))
    forms: dict[str, str | None] = {"without a network": None}
    if experiment.plan.network:
        file = experiment.output / "network.onnx"
        file.write_bytes(experiment.plan.network.content)
        forms["with a network"] = str(file)
    found = []
    for form, network in forms.items():
        networks = open_networks(network, None)
        suffix = "_network" if network else ""
        if "conversations" in info:
            table = error_table(real(Path(info["conversations"]), networks))
            found.append(Section(f"Real conversations, {form}", table, name=f"real{suffix}"))
        table = error_table(assembled(measured_on, info["minutes"], networks))
        found.append(Section(f"Assembled conversations, {form}", table, name=f"assembled{suffix}"))
        figures = naming_figures(measured_on, info["minutes"], network) | grouping_figures(measured_on, network)
        figures |= search_figures(measured_on, experiment.output / f"search{suffix}", network)
        table = Table(["figure", "value"], [[name, f"{value:.2f}"] for name, value in figures.items()])
        found.append(Section(f"Naming, grouping and searching, {form}", table, name=f"naming{suffix}"))
        examples = assembled(tuned_on, info["minutes"], networks)
        found.append(tuning_section([example for own in examples.values() for example in own], form))
    if info.keys() & {"music", "test_music"}:
        found.append(music_section(info, list(read_clips(experiment.data.require() / "train").values())))
    return found

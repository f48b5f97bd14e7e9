"""Conversations of synthetic voices."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from media import distinct_voices

import speakerlib
from helpers import lists, write
from speakerlib import AudioError, InputError, Recognizer

RATE = 8000
NAMES = ["Ana María", "=<b>Bo", "Cy"]
ORDER = [0, 1, 0, 2, 1, 2, 0, 1]
TURN = 4


@pytest.fixture(scope="module")
def voices():
    return distinct_voices("fmfm", 45)


def conversation(voices, order):
    """Its speech is not that of the enrolment, which is each voice's last 12 s."""
    return np.concatenate([voices[who][TURN * RATE * place :][: TURN * RATE] for place, who in enumerate(order)])


def saved(path, samples):
    Path(path).parent.mkdir(exist_ok=True)
    soundfile.write(path, samples, RATE)
    return path


def middles(timeline, turns):
    return [[turn.speaker for turn in timeline if turn.start < TURN * (n + 0.5) < turn.end] for n in range(turns)]


@pytest.fixture(scope="module")
def home(voices, tmp_path_factory):
    """The built-in calibration will not vouch for such voices, so a threshold decides."""
    folder = tmp_path_factory.mktemp("home")
    people = Recognizer.create(folder)
    for name, voice in zip(NAMES, voices, strict=False):
        people.add(name, voice[-12 * RATE :], sample_rate=RATE)
    own = min(people.verify(name, voice[: TURN * RATE], RATE).score for name, voice in zip(NAMES, voices, strict=False))
    stranger = people.identify(voices[3], RATE).score
    assert stranger < own
    return folder, (own + stranger) / 2


@pytest.mark.parametrize("chunks", [1, 4])
def test_voices_are_separated_to_a_fraction_of_a_second(voices, chunks, monkeypatch):
    monkeypatch.setattr("speakerlib.diarization.separation._CHUNK_FRAMES", 3300)
    monkeypatch.setattr("speakerlib.diarization.segments._AT_ONCE", 5)
    timeline = speakerlib.diarize(np.tile(conversation(voices, ORDER), chunks), RATE, speakers=3)
    assert [turn.speaker for turn in timeline] == [f"voice-{who + 1}" for who in ORDER] * chunks
    np.testing.assert_allclose([turn.start for turn in timeline], TURN * np.arange(8 * chunks), atol=0.5)
    assert timeline.speaking_times["voice-3"] == pytest.approx(2 * TURN * chunks, rel=0.1)


def test_their_number_is_estimated(voices):
    assert len(speakerlib.diarize(conversation(voices, [0, 1, 0, 1]), RATE).speaking_times) == 2
    assert len(speakerlib.diarize(conversation(voices, ORDER), RATE).speaking_times) == 3
    assert len(speakerlib.diarize(conversation(voices, [1, 1, 1]), RATE).speaking_times) == 1


@pytest.mark.parametrize("seconds", [0, 0.01, 0.3, 0.7, 1.5])
def test_scraps_and_silence_are_no_error(voices, home, seconds):
    scrap = voices[0][: int(seconds * RATE)]
    assert len(speakerlib.diarize(scrap, RATE, speakers=4)) <= 4 * seconds
    assert len(Recognizer(home[0]).timeline(scrap, RATE)) <= 1
    assert not speakerlib.diarize(0 * scrap, RATE)


def test_enrolled_people_are_named_in_every_format(voices, home, cli):
    order = [0, 1, 3, 0, 1, 3]
    words = (
        f"timeline models={home[0]} threshold={home[1]} speakers=3",
        saved("my talk.wav", conversation(voices, order)),
    )
    expected = [[*NAMES[:2], None, "unknown-1"][who] for who in order]
    printed = cli(*words, "out=t.json").out
    assert sorted(line.split("  ")[0] for line in printed.splitlines()) == sorted(set(expected))
    turns = json.loads(Path("t.json").read_text())
    assert [turn["speaker"] for turn in turns] == expected

    for kind in ("rttm", "csv", "html"):
        cli(*words, f"out=t.{kind}")
    lines = [line.split() for line in Path("t.rttm").read_text().splitlines()]
    assert lines[0][:3] + lines[0][5:] == ["SPEAKER", "my%20talk", "1", "<NA>", "<NA>", "Ana%20María", "<NA>", "<NA>"]
    assert [float(line[3]) + float(line[4]) for line in lines] == pytest.approx([turn["end"] for turn in turns])
    assert list(csv.DictReader(io.StringIO(Path("t.csv").read_text())))[1]["speaker"] == "'=<b>Bo"
    page = Path("t.html").read_text()
    assert page.count("<i ") == len(order)
    assert "=&lt;b&gt;Bo" in page
    assert "<b>" not in page


def test_models_with_another_front_end_name_them_too(demo, cli):
    takes = [soundfile.read(demo / f"data/audio/voice000{who}-enroll00.wav")[0][: TURN * RATE] for who in (0, 1)]
    people = Recognizer(demo / "models")
    assert middles(people.timeline(np.concatenate(takes), RATE, speakers=2), 2) == [["voice0000"], ["voice0001"]]
    assert people.identify(np.concatenate(takes), RATE).several_voices


@pytest.mark.parametrize("gain, delay", [(0.03, 0), (0.08, 0.25)])
def test_the_sides_of_a_call_come_from_its_channels_without_their_echoes(voices, gain, delay):
    def call(is_left):
        sides = np.column_stack([voices[0][: len(is_left)] * is_left, voices[1][: len(is_left)] * ~is_left])
        return sides + gain * np.pad(sides[:, ::-1], ((int(delay * RATE), 0), (0, 0)))[: len(sides)]

    turn_numbers = np.arange(6 * TURN * RATE) // (TURN * RATE)
    timeline = speakerlib.diarize(call(turn_numbers % 2 == 0), RATE)
    assert middles(timeline, 6) == [["voice-1"], ["voice-2"]] * 3
    assert [turn.channel for turn in timeline] == [0, 1] * 3
    brief = speakerlib.diarize(call(np.arange(len(turn_numbers)) < 23.6 * RATE), RATE, channel="each")
    assert len(middles(brief, 6)[2]) == 1
    with pytest.raises(InputError, match="channel=mix"):
        speakerlib.diarize(call(turn_numbers % 2 == 0), RATE, speakers=1)


def test_bad_requests_name_their_cause(voices, world, cli):
    saved("a.wav", voices[0][:RATE])
    cli("timeline a.wav a.wav", fails="one recording")
    cli("timeline a.wav speakers=0", fails="speakers=0")
    cli("timeline a.wav out=a.wav", fails="would overwrite")
    cli("timeline a.wav", f"out={saved('other.wav', voices[0][:RATE])}", fails="would overwrite")
    cli("timeline a.wav models=models", fails="threshold=")
    cli("timeline missing.wav", fails="does not exist")
    cli("group test", fails="no audio")
    cli("group data=test out=utt2spk", fails="needs the audio")


def test_identify_and_verify_point_to_timelines(voices, home, cli):
    saved("both.wav", conversation(voices, [0, 1, 0, 1]))
    saved("one.wav", conversation(voices, [0, 0, 0, 0]))
    for words in (["identify"], ["verify", f"speaker={NAMES[0]}"]):
        warnings = cli(*words, f"models={home[0]}", "one.wav", "both.wav").err
        assert "several voices speak in both.wav, " in warnings
        assert "timeline" in warnings


def test_search_finds_the_turns_and_goes_on_past_bad_files(voices, home, cli):
    saved("calls/with.wav", conversation(voices, [1, 1, 0, 1, 1]))
    saved("calls/without.wav", conversation(voices, [1, 3, 1, 3]))
    write("calls/cut.wav", "RIFF")
    words = f"search models={home[0]} threshold={home[1]} calls out=hits.json", f"speaker={NAMES[0]}"
    cli(*words, fails="cut.wav")
    [row] = json.loads(Path("hits.json").read_text())
    assert (row["file"], row["channel"], row["decision"]) == ("calls/with.wav", None, "accept")
    assert (row["start"], row["end"]) == pytest.approx((2 * TURN, 3 * TURN), abs=0.4)

    hits = Recognizer(home[0], threshold=home[1]).search(NAMES[0], ["calls", "calls/with.wav"])
    assert [(hit.start, hit.probability) for hit in hits] == [(row["start"], pytest.approx(row["probability"]))]
    assert (len(hits.errors), hits.seconds) == (1, 9 * TURN)


def test_recordings_are_grouped_by_voice(voices, cli):
    order = [0, 1, 1, 2, 0, 2, 0]
    files = {f"u{n}": saved(f"in/u{n}.wav", x) for n, x in enumerate(np.split(conversation(voices, order), 7))}
    files["u7"] = saved("in/u7.wav", np.zeros(RATE))
    expected = [f"voice-{who + 1}" for who in order]
    assert [line.split("\t")[1] for line in cli("group in speakers=3").out.splitlines()[1:]] == [*expected, "-"]
    lists("data", files)
    cli("group data=data out=new/utt2spk speakers=3")
    assert Path("new/utt2spk").read_text().split()[1::2] == [*expected, "u7"]
    # Voices that are too strange to judge are not taken for one.
    members = speakerlib.group([files["u0"], files["u1"], b"no audio"])
    assert [member.speaker for member in members] == ["voice-1", "voice-2", None]
    assert isinstance(members[2].error, AudioError)


def test_a_stream_follows_the_speaker_however_it_is_cut(voices, home):
    people = Recognizer(home[0])
    samples = soxr.resample(conversation(voices, [0, 0, 0, 1, 1]), RATE, 22050)
    whole, chunked = people.stream(22050), people.stream(22050)
    assert chunked.match().decision == "too_little_speech"
    whole.feed(samples)
    heard = []
    for turn in np.split(samples, 5):
        for chunk in np.split(turn, np.sort(np.random.default_rng(0).integers(len(turn), size=50))):
            chunked.feed(chunk)
        heard.append(chunked.match())
    assert [match.candidate for match in heard] == [NAMES[0]] * 3 + [NAMES[1]] * 2
    assert heard[0].score == pytest.approx(people.identify(samples[: TURN * 22050], 22050).score, abs=1e-5)
    assert heard[-1] == whole.match()

    for bad, cause in [
        (b"\0\0", "frombuffer"),
        ([np.nan], "NaN"),
        (np.zeros((9, 2)), "2 channels"),
        (["a"], "numbers"),
    ]:
        with pytest.raises(AudioError, match=cause):
            chunked.feed(bad)
    assert (chunked.seconds, chunked.match()) == (5 * TURN, heard[-1])
    chunked.reset()
    assert chunked.match().decision == "too_little_speech"
    with pytest.raises(InputError, match="4000"):
        people.stream(4000)

"""Speakers in subtitles and in Whisper's JSON."""

import json
from pathlib import Path

import pytest

from speakerlib import InputError, Timeline, Turn

TIMELINE = Timeline([Turn(0, 4, "Ana María"), Turn(4.2, 8, "<b>Bo & Co")], 60)
BO_IN_SRT = "\uff1cb\uff1eBo & Co"
BO_IN_VTT = "<v &lt;b&gt;Bo &amp; Co>"
WORDS = [("Well", 2, 3), ("42", None, None), ("yes", 3.5, 4), ("No", 4.3, 5), ("never", 5, 7)]


def with_speakers(text, suffix):
    Path("in").write_bytes(text.encode())
    TIMELINE.write(f"out{suffix}", transcript="in")
    return Path(f"out{suffix}").read_bytes().decode()


def whisper(apart=False):
    words = [{"word": word} | ({"start": start, "end": end} if start else {}) for word, start, end in WORDS]
    segment = {"id": 0, "start": 2.0, "end": 7.0, "text": ' Well, 42, yes. "No, never <3"'}
    return {"segments": [segment], "words": words} if apart else {"segments": [segment | {"words": words}], "x": 1}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_subrip_gains_names_and_nothing_else(line_end):
    form = (
        "\ufeff7\n00:00:01,000 --> 00:00:04,500 X1:3\n{0}<i>a \\N b</i>  \n1984\n\n\n"
        "8\n00:00:05,000 --> 00:00:06,000\n\n"
        "9\n00:00:08,500 --> 00:00:09,000\n{1}from 10:00:00,000 to 11:00:00,000\n"
        "10\n00:00:30,000 --> 00:00:40,000\n[music]"
    ).replace("\n", line_end)
    assert with_speakers(form.format("", ""), ".srt") == form.format("Ana María: ", f"{BO_IN_SRT}: ")


def test_webvtt_keeps_its_notes_and_changes_speaker_by_word():
    form = (
        "WEBVTT - a title\n\nSTYLE\n::cue {{ color: red }}\n\nNOTE a remark\n\n"
        "intro\n00:01.000 --> 00:02.000 line:0\n{0}Tom &amp; Jerry\n\n"
        "00:03.000 --> 00:06.000\n{1}one <00:03.500>two {2}<00:04.400><c>three</c>{3}\n"
    )
    named = form.format("<v Ana María>", "<v Ana María>", f"</v>{BO_IN_VTT}", "</v>")
    assert with_speakers(form.format("<v Someone>", "", "", ""), ".vtt") == named
    assert with_speakers(named, ".vtt") == named
    assert with_speakers(named, ".srt").split("\n\n")[0] == "1\n00:00:01,000 --> 00:00:02,000\nAna María: Tom & Jerry"


def test_whispers_result_gains_a_speaker_for_each_segment_and_word():
    TIMELINE.write("out.json", transcript=whisper())
    result = json.loads(Path("out.json").read_text())
    [segment] = result["segments"]
    assert segment.pop("speaker") == "<b>Bo & Co"
    assert [word.pop("speaker") for word in segment["words"]] == ["Ana María"] * 3 + ["<b>Bo & Co"] * 2
    assert result == whisper()


@pytest.mark.parametrize("apart", [False, True])
def test_a_segment_becomes_a_cue_for_each_of_its_speakers(apart):
    assert with_speakers(json.dumps(whisper(apart)), ".vtt") == (
        "WEBVTT\n\n1\n00:00:02.000 --> 00:00:04.000\n<v Ana María>Well, 42, yes.\n\n"
        f'2\n00:00:04.300 --> 00:00:07.000\n{BO_IN_VTT}"No, never &lt;3"\n'
    )


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"Just words", "no timed text"),
        (b"caf\xe9", "UTF-8"),
        (b'{"segments": [{"text": "a"}]}', "start"),
        (b"{", "JSON"),
    ],
)
def test_a_bad_transcript_is_refused_before_the_audio_is_read(content, cause, cli):
    Path("in.srt").write_bytes(content)
    cli("timeline missing.wav transcript=in.srt out=out.srt", fails=["in.srt", cause])


def test_the_transcript_is_never_overwritten():
    with_speakers("1\n00:00:01,000 --> 00:00:02,000\nHello\n", ".srt")
    with pytest.raises(InputError, match="overwrite"):
        TIMELINE.write("out.srt", transcript="out.srt")

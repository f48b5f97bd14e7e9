"""Trial lists and score files as spreadsheets, NIST and VoxCeleb write them."""

import subprocess
from pathlib import Path

import pytest

from helpers import write
from speakerlib.errors import InputError
from speakerlib.kaldi import lists
from speakerlib.kaldi.trials import read_scores, read_trials, scores_of

ROWS = [(model, f"{speaker}-{n}", model == speaker) for n in range(10) for model in ("ann", "bob") for speaker in ("ann", "bob")]  # fmt: skip
SCORES = [number / 4 - 2 for number in range(len(ROWS))]


def saved(heading, pattern):
    lines = [
        pattern.format(m=m, u=u, label="target" if same else "nontarget", bit=int(same), truth=same, n=n, score=score)
        for n, ((m, u, same), score) in enumerate(zip(ROWS, SCORES, strict=True))
    ]
    return heading + "\n".join(lines)


def rows_of(trials):
    labels = [None] * len(trials) if trials.is_target is None else trials.is_target.tolist()
    return [(*trials.name(row).split(), label) for row, label in enumerate(labels)]


@pytest.fixture(params=[50, 1 << 21], ids=["many blocks", "one block"])
def blocks(request, monkeypatch):
    monkeypatch.setattr(lists, "_BLOCK", request.param)


@pytest.mark.parametrize("separator", [",", ";", "\t", ", ", " "])
@pytest.mark.parametrize(
    ("heading", "pattern"),
    [
        ("", "{m}|{u}|{label}"),
        ("", '"{m}"|"{u}"|"{label}"'),
        ("", "{m}|{u}|{truth}|\n||"),
        ("", "|{m}|{u}|{bit}"),
        ("", "{bit}|{m}|{u}"),
        ("", "{m}|{u}|a|{label}"),
        ("", "{m}|{u}|{label}|Y|N|N|Y"),
        ("Model|Utterance|Label\n", "{m}|{u}|{label}"),
        ("model|test|target\n", "{m}|{u}|{bit}"),
        ("Modell|Aufnahme|Ergebnis\n", "{m}|{u}|{truth}"),
        ("label|test_id|enrol_id\n", "{bit}|{u}|{m}"),
        ("row|speaker|segment|correct\n", "{n}|{m}|{u}|{truth}"),
        ("modelid|segmentid|side|targettype|gender\n", "{m}|{u}|a|{label}|female"),
        ("speaker_a|speaker_b|same\n", "{m}|{u}|{bit}"),
        ("Monthly report||\n\nspeaker_a|speaker_b|same\n", "{m}|{u}|{bit}"),
        ("Speaker1|Speaker2|target\n", "{m}|{u}|{label}"),
        ("left|right|match\n", "{m}|{u}|{truth}"),
        ("same|left|right\n", "{bit}|{m}|{u}"),
        ("left|right|label\n", "{m}|{u}|{label}"),
        ("model|test|impostor_or_not\n", "{m}|{u}|{label}"),
        ("Trials of March 2024||\n||\n", "{m}|{u}|{label}"),
        ("sep=;\nOur trials, final\nExported|2024-03-01\n\nmodel|utterance|label\n", "{m}|{u}|{label}"),
    ],
)
def test_a_saved_trial_list_is_the_clean_one(blocks, separator, heading, pattern):
    path = write("trials", saved(heading, pattern).replace("|", separator))
    assert rows_of(read_trials(path)) == ROWS
    assert rows_of(read_trials(path, known={key for row in ROWS for key in row[:2]})) == ROWS


@pytest.mark.parametrize(
    ("heading", "pattern"),
    [("", "{m},{u}"), ("", "{m}, {u}"), ("Trials;\n", "{m};{u};"), ("modelid\tsegmentid\tside\n", "{m}\t{u}\ta")],
)
def test_labels_may_be_left_out(heading, pattern):
    assert rows_of(read_trials(write("trials", saved(heading, pattern)))) == [(m, u, None) for m, u, _ in ROWS]


@pytest.mark.parametrize("heading", ['"","model","test","label"', '"","V1","V2","V3"', '"","a","b","same"', ",0,1,2"])
def test_r_and_pandas_number_the_rows(heading):
    assert rows_of(read_trials(write("trials", saved(heading + "\n", '"{n}","{m}","{u}",{truth}')))) == ROWS
    scores = write("scores", saved('"","a","b","c"\n', '"{n}","{m}","{u}",{score}'))
    assert scores_of(read_trials(Path("trials")), scores).tolist() == SCORES


@pytest.mark.parametrize("name", ["is_nontarget", "nontarget", "Impostor?", "impostor", "different", "not_same"])
@pytest.mark.parametrize(
    ("heading", "pattern"),
    [
        ("model,test,NAME", "{m},{u},{bit}"),
        ("Trials\nleft right NAME", "{m} {u} {truth}"),
        ("NAME;test;model", "{bit};{u};{m}"),
        (",model,test,NAME", "{n},{m},{u},{truth}"),
    ],
)
def test_labels_that_mean_the_opposite_are_refused(name, heading, pattern):
    with pytest.raises(InputError, match="labels are headed"):
        read_trials(write("trials", saved(heading.replace("NAME", name) + "\n", pattern)))


def test_labels_may_speak_of_matches():
    text = saved("", "{m} {u} {label}").replace("nontarget", "nomatch").replace("target", "match")
    assert rows_of(read_trials(write("trials", text))) == ROWS


def test_other_columns_may_hold_anything():
    text = saved("", "{m}\t{u}\t{label}\tok") + '\na\tb\tTRUE\t"two\nlines"\nc\td\tFALSE\t\n'
    assert rows_of(read_trials(write("trials", text))) == [*ROWS, ("a", "b", True), ("c", "d", False)]


@pytest.mark.parametrize(
    "text",
    [
        saved("", "{m},{u},{score}"),
        saved("", "{score} {m} {u}"),
        saved("", "{m} {u} {score} {label}"),
        saved("Scores\n\nmodel;utterance;score;\n", "{m};{u};{score};").replace(".", ","),
        saved("", '"{m}","{u}","{score}"').replace(".", ","),
        saved("", "{m}\t{u}\t{score}").replace(".", ","),
        saved("modelid\tsegmentid\tside\tLLR\n", "{m}\t{u}\ta\t{score}"),
        saved(",score,utterance,model,seconds\n", "{n},{score:e},{u},{m},3"),
    ],
    ids=range(8),
)
def test_a_saved_score_file_is_the_clean_one(blocks, text):
    trials = read_trials(write("trials", saved("", "{m} {u} {label}")))
    assert scores_of(trials, write("scores", text)).tolist() == SCORES


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_trials, "m1 u1 targte\nm2 u2 target\n", "x:1: the label 'targte'"),
        (read_trials, "m a\nm b target\n", "x:1: expected 3 fields"),
        (read_trials, "m,a,target\nm b target\nm c target\n", "x:1: expected 3 fields between spaces"),
        (read_trials, "Title\nmodel,test,label\nm,a,maybe\nm,b,1\n", "x:3: the label 'maybe'"),
        (read_trials, "m,a,1\nmodel,test,label\nm,b,1\n", "x:2: the label 'label'"),
        (read_trials, "m;a;1\n\nm;;0\n", "x:3: column 2 is empty"),
        (read_trials, "m;a;1\nm;b;\n", "x:2: expected 3 fields between semicolons"),
        (read_trials, 'm,a,1,ok\nm,b,0,"open\nm,c,1,ok\n', "quoting is broken"),
        (read_trials, "model,utterance,label\n", "holds no trials"),
        (read_trials, "m,a,target\n".encode("utf-16"), "save it as UTF-8"),
        (read_scores, "m,a,0,5\nm,b,1,25\n", "x:1: expected 3 fields between commas"),
        (read_scores, "V1, V2, LLR\nCy Wu a 1.25\nCy Wu, b, -1.5\nAl, c, 2\n", "x:2: expected 3 fields between commas"),
        (read_scores, "m,a,2\nm,b,1,25\n", "x:2: expected 3 fields between commas"),
        (read_scores, "m;a;0,5\nm;b;1.234,5\n", "x:2: .* is not a finite number"),
        (read_scores, "m,a,1\nTotal,,1\n", "x:2: column 2 is empty"),
        (read_scores, "model,test,gmm,mllr\nm,a,1,2\n", "no column named score"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(write("x", text))


@pytest.mark.parametrize(
    ("text", "known", "expected"),
    [
        ("1 a/b/1.wav c/d/2.wav", ["a/b/1.wav", "c/d/2.wav", "a-b-1", "c-d-2"], "a/b/1.wav c/d/2.wav"),
        ("1 a/b/1.wav c\\d\\2.wav", ["a/b/1", "c-d-2"], "a/b/1 c-d-2"),
        ("1 Al/x6uYqmx31kE_0000001.wav Al/b.wav", [], "Al-x6uYqmx31kE-0000001 Al-b"),
        ("a, b, target", ["a,", "b,"], "a, b,"),
        ("Li,Wei Li,Wei-1 target", [], "Li,Wei Li,Wei-1"),
        ("model test target", ["model", "test"], "model test"),
        ("utt1 utt2 target\nutt3 utt4 nontarget", [], "utt1 utt2"),
        ("speaker test 1\nann other 0", [], "speaker test"),
        ("enrol_utt,test_utt\nann,other", [], "ann other"),
        ("speaker_a speaker_b same\nspeaker_c speaker_d different", [], "speaker_a speaker_b"),
        ("spk1 spk2 target", [], "spk1 spk2"),
        ("ann bob same\ncy di different", [], "ann bob"),
        ("speaker_a,speaker_b\nann,other", [], "ann other"),
        ("1 7 0", ["1", "7"], "1 7"),
        ("1 7 0", ["7", "0"], "7 0"),
        ("Ana Mari\u0301a,u,target", ["Ana%20Mar\xeda"], "Ana%20Mar\xeda u"),
        ("speaker\ttest\nAna Li\tcall 1", [], "Ana%20Li call%201"),
        ("m call.sph b target", ["call_A", "call_B"], "m call_B"),
        ("m call.sph a target", ["call"], "m call"),
        ("m call.sph a target", ["call.sph"], "m call.sph"),
    ],
)
def test_ids_are_respelled_only_to_match_the_data(text, known, expected):
    assert read_trials(write("trials", text), known=known).name(0) == expected


def test_paths_that_differ_stay_apart():
    pairs = ["a/x/1.wav monday/b/y/1.wav", "a/x/1.wav friday/b/y/1.wav"]
    trials = read_trials(write("trials", f"1 {pairs[0]}\n0 {pairs[1]}\n"))
    assert scores_of(trials, write("scores", f"{pairs[1]} -1\n{pairs[0]} 2\n")).tolist() == [2, -1]


def test_the_sides_of_a_call_stay_apart():
    path = write("trials", "m,call,a,target\nm,call,B,nontarget\n")
    assert rows_of(read_trials(path)) == [("m", "call_A", True), ("m", "call_B", False)]
    for scores in ("m call-b 2\nm call-a 1\n", "m call b 2\nm call a 1\n"):
        assert scores_of(read_trials(path), write("scores", scores)).tolist() == [1, 2]
    with pytest.raises(InputError, match="both sides of call"):
        read_trials(path, known={"m", "call"})


def test_a_list_may_be_a_pipe():
    with subprocess.Popen(["cat", write("trials", saved("", "{m},{u},{bit}"))], stdout=subprocess.PIPE) as cat:
        assert rows_of(read_trials(Path(f"/dev/fd/{cat.stdout.fileno()}"))) == ROWS

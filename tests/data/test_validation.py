from helpers import audio_dir, babble, write


def test_validate_lists_every_problem_with_its_line(cli):
    audio_dir("data", {"a-1": babble(1), "b-1": babble(1)})
    assert "is valid" in cli("validate data=data").out
    write("data/wav.scp", "r1 data/a-1.wav\nr2 gone.wav\nr3 false |\nr4\n")
    write("data/segments", "u1 r1 0 0.5\nu2 r1 0.2 9\nu3 r9 0 1\nu4 r1 2 1\nu5 r2 0 1\nu6 r3 0 1\n")
    write("data/utt2spk", "u2 s\nu1 s\nu3 s\nu4 s\nu5 t\nu7 s\nu1 t\n")
    write("data/spk2utt", "s u1 u2 u3 u4 u5 u7\n")
    write("data/spk2gender", "s x\n")
    write("good", "[\n 1 2\n 3 4 ]")
    write("data/feats.scp", "u1 good\nu2 good\nu3 good[0:1,0:0]\nu4 good:9\nu5 echo '[ nan ]' |\nu7 good\n")
    write("data/vad.scp", "u1 echo '[ 1 0 1 ]' |\n")
    listed = cli("validate data=data", fails="problems").out
    places = "wav.scp:2 wav.scp:3 wav.scp:4 segments:2 segments:3 segments:4 segments:6 utt2spk:5 utt2spk:6 utt2spk:7"
    for place in f"{places} spk2utt:1 spk2gender:1 feats.scp:3 feats.scp:4 feats.scp:5 vad.scp:1".split():
        assert f"data/{place}:" in listed

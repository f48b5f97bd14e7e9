from pathlib import Path

from helpers import metrics, read_scores, write
from speakerlib.kaldi.lists import read_pairs


def test_voxceleb_recipe(demo, cli):
    files = {}
    for path in sorted((demo / "data/audio").glob("[bv]*-[te][rn]*.wav")):
        speaker, take = path.stem.split("-")
        files[f"{speaker}/-a_b{take[-1]}/00001.wav"] = speaker
        write(f"vox/{'test' if speaker[0] == 'v' else 'dev'}/wav/{speaker}/-a_b{take[-1]}/00001.wav", path.read_bytes())
    tested = [name for name in files if name[0] == "v"]
    write(
        "vox/veri_test2.txt",
        "".join(f"{int(files[a] == files[b])} {a} {b}\n" for a in tested[::2] for b in tested[1::2]),
    )
    cli("run recipe=voxceleb corpus=vox exp=exp")
    assert next(iter(read_scores("exp/results/gmm/scores"))) == ("voice0000--a_b0-00001", "voice0000--a_b1-00001")
    assert all(speaker.startswith("background") for speaker in read_pairs(Path("exp/data/train/utt2spk")).values())
    assert metrics("exp/results/gmm")["eer_percent"] < 35
    cli("run recipe=voxceleb corpus=vox exp=exp scorer=cascade scorer.n_best=1", fails="target models")

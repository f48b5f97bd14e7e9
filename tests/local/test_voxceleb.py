import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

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

    for folder in sorted(Path("vox/dev/wav").iterdir())[1:]:
        shutil.rmtree(folder)
    cli("run recipe=voxceleb corpus=vox exp=exp")
    assert len(set(read_pairs(Path("exp/data/train/utt2spk")).values())) == 1
    assert metrics("exp/results/gmm")["eer_percent"] < 45


PREPARE = "prepare recipe=voxceleb corpus=vox out=out"


def first_release(*speakers):
    for speaker in speakers:
        Path("vox/voxceleb1_wav", speaker).mkdir(parents=True)
        for number in (1, 2):
            soundfile.write(f"vox/voxceleb1_wav/{speaker}/x6uYq_x31kE_000000{number}.wav", np.zeros(800), 16000)
    write(
        "vox/voxceleb1_test.txt",
        "1 Al/x6uYq_x31kE_0000001.wav Al/x6uYq_x31kE_0000002.wav\n0 Al/x6uYq_x31kE_0000001.wav B.J._Bo/x6uYq_x31kE_0000002.wav\n",
    )


def test_the_first_release_has_a_folder_for_each_name(cli):
    first_release("Al", "B.J._Bo", "Cy")
    write("vox/veri_test2.txt", "1 id1/a/00001.wav id1/b/00001.wav\n")
    write("vox/vox1_meta.csv", "VoxCeleb1 ID\tVGGFace1 ID\tGender\nid1\tAl\tm\nid2\tB.J._Bo\tf\n")
    cli(PREPARE)
    assert Path("out/trials").read_text().startswith("Al-x6uYq_x31kE-0000001 Al-x6uYq_x31kE-0000002 target\n")
    assert set(read_pairs(Path("out/train/utt2spk")).values()) == {"Cy"}
    assert read_pairs(Path("out/test/spk2gender")) == {"Al": "m", "B.J._Bo": "f"}


@pytest.mark.parametrize(
    ("trials", "words"),
    [
        (None, ["tests all 2 speakers", "no one to train the UBM on"]),
        ("1 id1/a/00001.wav\n3 id1/b/00001.wav\n", ["iden_split.txt", "list of pairs"]),
        ("1 id1/a/00001.wav id1/b/00001.wav\n", ["id1/b/00001.wav", "Al/x6uYq_x31kE_0000001.wav", "release"]),
        ("0 Di/a.wav Al/x6uYq_x31kE_0000001.wav\n", ["1 files", "Di/a.wav"]),
    ],
)
def test_a_list_that_does_not_fit_the_tree_is_explained(cli, trials, words):
    first_release("Al", "B.J._Bo")
    if trials:
        write("vox/voxceleb1_test.txt", trials)
    cli(PREPARE, fails=words)

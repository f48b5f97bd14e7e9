import random
from pathlib import Path

import pytest

from helpers import SCORE, read_scores, write
from speakerlib.errors import InputError
from speakerlib.kaldi.lists import read_table, write_table

SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "padding": lambda text: text.replace(" ", "  ").replace("\n", " \n\n "),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0"),
    "no last newline": str.rstrip,
    "shuffled": lambda text: "\n".join(random.Random(0).sample(text.splitlines(), text.count("\n"))),
    "capitals": lambda text: text.replace(" target", " Target").replace("nontarget", "NONTARGET"),
}


@pytest.mark.parametrize("saved", SAVED_AS.values(), ids=SAVED_AS)
def test_lists_as_people_save_them_give_the_clean_result(world, cli, saved):
    def outcome():
        cli("enroll data=enroll ubm=final.dubm out=models")
        cli(SCORE)
        listed = [
            tuple(line.split()[:2])
            for line in Path("trials").read_text(encoding="utf-8-sig").splitlines()
            if line.strip()
        ]
        assert list(read_scores()) == listed
        return read_scores()

    clean = outcome()
    for path in ("trials", "test/feats.scp", "enroll/feats.scp", "enroll/utt2spk"):
        write(path, saved(Path(path).read_text()))
    assert outcome() == clean


def test_an_scp_holds_any_path_but_only_utf8_ids():
    write_table(Path("wav.scp"), [("a", "caf\udce9.wav")])
    assert Path("wav.scp").read_bytes() == b"a caf\xe9.wav\n"
    assert read_table(Path("wav.scp")) == {"a": (1, "caf\udce9.wav")}
    for name in ("wav.scp", "utt2spk"):
        with pytest.raises(InputError, match="not UTF-8"):
            read_table(write(name, b"caf\xe9 a\n"))

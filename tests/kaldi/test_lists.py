import random
from pathlib import Path

import pytest

from helpers import SCORE, read_scores, write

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

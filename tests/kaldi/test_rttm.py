import pytest

from speakerlib.errors import InputError
from speakerlib.kaldi.rttm import RttmTurn, read_rttm, read_uem


def test_turns_come_by_recording_and_start(tmp_path):
    path = tmp_path / "a.rttm"
    path.write_text(
        ";; a comment\nSPKR-INFO a 1 <NA> <NA> <NA> unknown Ana <NA>\n"
        "SPEAKER a 1 4 1.5 <NA> <NA> Ana <NA> <NA>\nSPEAKER\tb 2 0 1 <NA> <NA> Ben\nSPEAKER a 1 1 2 <NA> <NA> Ben 0.9\n"
    )
    assert read_rttm(path) == {"a": [RttmTurn(1, 3, "Ben"), RttmTurn(4, 5.5, "Ana")], "b": [RttmTurn(0, 1, "Ben", "2")]}


@pytest.mark.parametrize(
    ("read", "line", "problem"),
    [
        (read_rttm, "start end speaker", "expected 'SPEAKER"),
        (read_rttm, "SPEAKER a 1 0 1 <NA> <NA> Ana Lee <NA>", "cannot hold spaces"),
        (read_rttm, "SPEAKER a 1 0,5 1 <NA> <NA> Ana", "found '0,5'"),
        (read_rttm, "SPEAKER a 1 0 -1 <NA> <NA> Ana", "from 0 up"),
        (read_rttm, "SPEAKER a 1 nan 1 <NA> <NA> Ana", "from 0 up"),
        (read_uem, "a 0 1", "expected 'recording channel"),
        (read_uem, "a 1 5 2", "ends before"),
    ],
)
def test_a_bad_line_is_named(tmp_path, read, line, problem):
    (tmp_path / "bad").write_text(f"\n{line}\n")
    with pytest.raises(InputError, match=f"bad:2: .*{problem}"):
        read(tmp_path / "bad")

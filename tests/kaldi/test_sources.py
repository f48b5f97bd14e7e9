import tracemalloc

import pytest

from speakerlib.errors import InputError
from speakerlib.kaldi.sources import command_output


@pytest.mark.parametrize(
    "command",
    [
        "cat /dev/zero | head -c 4 |",
        "cat /dev/zero | cat | head -c 4 | cat |",
        "(cat /dev/zero | head -c 4) |",
        "cat /dev/zero | head -c 2 && head -c 2 /dev/zero |",
        "(trap '' PIPE; LC_ALL=C cat /dev/zero) | head -c 4 |",  # It catches the signal, as FFmpeg does.
        "test -e missing || head -c 4 /dev/zero # a comment |",
        "false; exec head -c 4 /dev/zero |",
    ],
)
def test_a_stage_whose_reader_has_had_enough_has_not_failed(command):
    assert command_output(command, ".").read() == bytes(4)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("cat missing | cat |", "status 1: cat: missing"),
        ("(cat missing | cat) | cat |", "status 1"),
        ("true && cat missing | cat |", "status 1"),
        ("false | cat /dev/zero | head -c 4 |", "status 1"),
        ("cat /dev/zero | (head -c 4; exit 3) |", "status 3"),
        ("(trap '' PIPE; LC_ALL=C cat /dev/zero) | false |", "status 1"),
        ("no-such-program | cat |", "status 127"),
        ("echo a; exit 4 |", "status 4"),
        ("echo a; kill -9 $$ |", "status -9"),
        ("echo ( |", "status 2"),
    ],
)
def test_a_stage_that_fails_is_an_error(command, message):
    with pytest.raises(InputError, match=message):
        command_output(command, ".")


def test_a_long_output_stays_out_of_memory(monkeypatch):
    monkeypatch.setattr("speakerlib.kaldi.sources.SPOOLED_BYTES", 1 << 20)
    tracemalloc.start()
    with command_output("head -c 20000000 /dev/zero |", ".") as output:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(output.read()) == 20_000_000
    assert peak < 8_000_000

"""A timeline's page, in a real browser."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest
import soundfile

from helpers import babble, shell
from speakerlib import Timeline, Turn

VOICE = "</script><img src=x>'$(id)"
TURNS = [Turn(0, 7, "Ana", is_enrolled=True), Turn(7, 10, VOICE), Turn(10, 12, "Ana", is_enrolled=True)]
FILE = "it's a #1?.wav"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*QUIET, "--disable-sync", "--no-first-run"])


@pytest.fixture
def page(browser):
    """The page may raise no error, and ask for nothing but local files."""
    page = browser.new_page()
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or problems.append(request))
    yield page
    page.close()
    assert not problems


def write_page(file=FILE, path="t.html"):
    soundfile.write(file, babble(12), 16000)
    Timeline.of(TURNS, 12, file, None, "my people").write(path)


def visit(page, path="t.html"):
    page.goto(Path(path).absolute().as_uri())


def until(page, condition):
    page.wait_for_function(f"() => {condition}", timeout=20_000)


def assert_plays_the_second_voice(page):
    page.click("i[data-start='7']")
    until(page, "player.played.length && player.currentTime > 7.05")
    assert page.evaluate("player.played.start(0)") == pytest.approx(7, abs=0.1)
    assert page.evaluate("player.duration") == pytest.approx(12, abs=0.25)
    assert page.is_hidden("#missing")


def test_it_plays_turns_and_samples_and_shows_a_safe_command(page):
    write_page()
    visit(page)
    assert_plays_the_second_voice(page)
    page.evaluate("all('td audio')[0].play()")
    until(page, "player.paused && all('td audio')[1].duration")
    assert page.evaluate("[...all('td audio')].map(own => own.duration)") == pytest.approx([5, 3], abs=0.25)

    name = "Bo O'Neil; $(touch no) `x` \\"
    page.fill(".naming input", name)
    words = ["add", "models=my people", f"speaker={name}", "turns=t.html", f"voice={VOICE}", f"audio={FILE}"]
    command = page.inner_text(".naming code")
    assert shlex.split(command) == ["speakerlib", *words]
    assert shell(command.replace("speakerlib", "printf '%s\\n'", 1)).splitlines() == words


def test_a_moved_page_finds_its_recording_or_asks_for_it(page):
    Path("made").mkdir()
    write_page(f"made/{FILE}", "made/t.html")
    visit(page, shutil.copy("made/t.html", "t.html"))
    assert_plays_the_second_voice(page)
    visit(page, Path("made").rename("moved") / "t.html")
    assert_plays_the_second_voice(page)
    visit(page)
    until(page, "!missing.hidden")
    page.set_input_files("#missing input", f"moved/{FILE}")
    assert_plays_the_second_voice(page)


@pytest.mark.parametrize("kind", ["unplayable", "array"])
def test_sound_that_cannot_be_linked_is_in_the_page(page, kind):
    if kind == "array":
        Timeline.of(TURNS, 12, babble(12), 16000).write("t.html")
    else:
        write_page("call.au")
        Path("call.au").unlink()
    visit(page)
    assert_plays_the_second_voice(page)


def test_sound_from_stdin_is_in_the_page(cli, monkeypatch):
    soundfile.write("a.wav", babble(2), 16000)
    with open("a.wav") as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        cli("timeline - out=t.html")
    assert '<source src="data:audio/mpeg' in Path("t.html").read_text()

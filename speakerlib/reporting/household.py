"""Says in plain words how well a folder of people is recognised."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from speakerlib.errors import first_few, printable
from speakerlib.evaluation.detection import rate_interval
from speakerlib.recognition.advice import ENOUGH_SECONDS
from speakerlib.reporting.report import Section, counted
from speakerlib.reporting.tables import Table

_OFTEN_MISSED = 0.2
_ENOUGH_RECORDINGS = 100
_ENOUGH_VOICES = 20


@dataclass
class Person:
    """How their tests were answered. The counters hold the names that were given, and None for unknown."""

    name: str
    seconds: float  # Of speech, in all their recordings.
    answers: Counter[str | None] = field(default_factory=Counter)
    as_stranger: Counter[str | None] = field(default_factory=Counter)  # When they were left out of the gallery.
    tested_recordings: set[str] = field(default_factory=set)  # Several tests may be pieces of one.

    @property
    def named(self) -> int:
        return self.answers[self.name]

    @property
    def need(self) -> str:
        """The reason why this person needs more speech, or nothing."""
        tests = self.answers.total()
        if self.seconds < ENOUGH_SECONDS:
            return f"under {ENOUGH_SECONDS} s of speech"
        if tests - self.named > _OFTEN_MISSED * tests:
            return f"missed in {tests - self.named} of {counted(tests, 'test')}"
        return ""


def _percent(share: float) -> str:
    """Returns a rate as text. Near either end it keeps a decimal, so that it does not read as never or always."""
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.02 else f"{share:.0%}"


def _share(count: int, tests: int) -> str:
    return f"{count:,} of {counted(tests, 'test')} ({_percent(count / tests)})"


def _outcomes(people: Sequence[Person]) -> list[str]:
    tests = sum(person.answers.total() for person in people)
    named = sum(person.named for person in people)
    unknown = sum(person.answers[None] for person in people)
    visits = sum(person.as_stranger.total() for person in people)
    intrusions = visits - sum(person.as_stranger[None] for person in people)
    recordings = sum(len(person.tested_recordings) for person in people)
    if not tests:
        return ["There is too little speech to tell how often these people, or strangers, will be named."]

    of_people = f"The right person was named in {_share(named, tests)}."
    if named < tests:
        of_people += f" The answer was unknown in {unknown:,}, and the wrong person in {tests - named - unknown:,}."
    seldom, _ = rate_interval(named / tests, recordings)
    doubt = f"the right person may be named as seldom as {_percent(seldom)} of the time"
    of_strangers = "How often a stranger will be given a name could not be tested, since that takes more people."
    if visits:
        of_strangers = (
            f"A stranger was given a name in {_share(intrusions, visits)}. "
            "For this, your people took turns to be left out, and to play the stranger."
        )
        _, often = rate_interval(intrusions / visits, recordings)
        doubt += f", and a stranger as often as {_percent(often)}"
    if recordings < _ENOUGH_RECORDINGS:
        caution = f"The tests come from only {counted(recordings, 'recording')}, so they show little: {doubt}."
    else:
        caution = f"The tests come from {recordings:,} recordings. On others like them, {doubt}."
    if visits and len(people) < _ENOUGH_VOICES:
        caution += " A stranger who sounds like one of these few people will be named more often."
    return [of_people, of_strangers, caution]


def _advice(people: Sequence[Person]) -> str:
    if needy := [person for person in people if person.need]:
        names = printable(first_few([f"{person.name} ({person.need})" for person in needy]))
        verb = "needs" if len(needy) == 1 else "need"
        return (
            f"{counted(len(needy), 'person', 'people')} {verb} more speech: {names}. "
            "Record them on another day, in the place where they will be recognised."
        )
    return f"No one needs more speech: everyone has {ENOUGH_SECONDS} s or more, and no one was often missed."


def summary(people: Sequence[Person]) -> list[str]:
    return [*_outcomes(people), _advice(people)]


def _other_names(answers: Counter[str | None], own: str) -> str:
    return first_few([f"{name} ({count})" for name, count in answers.most_common() if name not in (own, None)], 3)


def people_section(people: Sequence[Person]) -> Section:
    header = ["person", "needs more speech", "speech (s)", "tests", "named", "unknown", "taken for"]
    rows = [
        [
            person.name,
            person.need or "no",
            f"{person.seconds:.0f}",
            *map(str, (person.answers.total(), person.named, person.answers[None])),
            _other_names(person.answers, person.name) or "-",
            _other_names(person.as_stranger, person.name) or "-",
        ]
        for person in people
    ]
    table = Table([*header, "as a stranger, taken for"], rows, text_columns=2)
    text = "Each test is decided as speakerlib identify would, by models and a calibration that were made without it."
    return Section("People", table, text=text, name="people")

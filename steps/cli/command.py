"""How a command declares itself. Its help, and the check of its keys, both come from that."""

import textwrap
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING

from speakerlib import steps
from speakerlib.errors import require
from speakerlib.steps.cli.keys import NJ, OF_RECIPES, RECIPE, Key, path_key

if TYPE_CHECKING:
    from speakerlib.steps.cli.job import Job

_WIDTH = 110

# The groups of commands, in the order in which the help lists them.
RECOGNISING = "Recognise a voice"
ENROLLING = "Keep a gallery of people"
CONVERSATIONS = "Conversations and archives"
RECIPES = "Recipes, and their stages, which also run alone"
RESEARCH = "Research and upkeep"
GROUPS = (RECOGNISING, ENROLLING, CONVERSATIONS, RECIPES, RESEARCH)


@dataclass(frozen=True)
class Form:
    """One way to call a command, with all the keys that it heeds. Every form keeps within nj=."""

    run: Callable[["Job"], None]
    required: Sequence[Key] = ()
    optional: Sequence[Key] = ()

    @property
    def keys(self) -> list[Key]:
        return [*self.required, *self.optional, NJ]

    @property
    def takes_recipe(self) -> bool:
        return RECIPE in self.required

    def keys_by_group(self) -> dict[str, Key]:
        return {key.group: key for key in reversed([*self.keys, *(corpus_keys() if self.takes_recipe else ())])}


@dataclass(frozen=True)
class Command:
    summary: str  # For the list of commands.
    about: str
    forms: Sequence[Form] = ()
    stage: int | None = None  # With recipe=, it is this stage of the recipe.
    default_recipe: str | None = None
    group: str = RESEARCH  # A stage is listed with the recipes.

    def possible_forms(self, in_recipe: bool) -> list[Form]:
        if self.stage is None or not in_recipe:
            return list(self.forms)
        return [*self.forms, Form(self._run_stage, [RECIPE], OF_RECIPES)]

    def _run_stage(self, job: "Job") -> None:
        from speakerlib.pipeline.results import STAGES
        from speakerlib.steps.cli.recipe import experiment_of

        assert self.stage is not None
        STAGES[self.stage](experiment_of(job))

    def form_for(self, name: str, given: Collection[str], complete: bool = True) -> Form:
        """Returns the form that takes exactly these groups of keys. Unless `complete`, required ones may be missing."""

        def missing(form: Form) -> list[str]:
            return [key.name for key in form.required if key.group not in given]

        def ignored(form: Form) -> list[str]:
            return sorted(set(given) - form.keys_by_group().keys())

        def shown(group: str) -> str:
            return group if group.startswith("-") else f"{group}="

        forms = self.possible_forms(RECIPE.name in given)
        form = min(forms, key=lambda form: len(missing(form)) + len(ignored(form)))
        see = f"see speakerlib {name} --help"
        for group in ignored(form):
            is_elsewhere = any(group in other.keys_by_group() for other in forms)
            context = f" with {' '.join(shown(key.name) for key in form.required)}" if is_elsewhere else ""
            require(False, f"{name}{context} takes no {shown(group)}; {see}")
        require(not (complete and missing(form)), f"{name} needs {' '.join(map(shown, missing(form)))}; {see}")
        for key in form.keys:
            if key.needs and key.group in given:
                require(key.needs in given, f"{shown(key.group)} does nothing without {shown(key.needs)}; {see}")
        return form

    def help(self, name: str) -> str:
        usages = [" ".join(["speakerlib", name, *map(str, form.required)]) for form in self.forms]
        about = self.about
        if self.stage is not None:
            usages.append(f"speakerlib {name} {RECIPE} [the keys of speakerlib run]")
            about += f" With recipe=, it is stage {self.stage} of the recipe."
        keys: dict[str, Key] = {}
        for form in self.forms:
            keys |= {str(key): key for key in form.keys if key != NJ and str(key) not in keys}
        required = {str(key) for form in self.forms for key in form.required}
        research = {word: key.help for word, key in keys.items() if key.is_for_research and word not in required}
        everyday = {word: key.help for word, key in keys.items() if word not in research} | {str(NJ): NJ.help}
        sections = ["\n".join(usages), textwrap.fill(about, _WIDTH), listing(list(everyday.items()))]
        if any(form.takes_recipe for form in self.forms):
            sections.append(f"The recipes, and the paths that they take:\n{_recipe_listing()}")
        if research:
            sections.append(f"For research:\n{listing(list(research.items()))}")
        return "\n\n".join(sections) + "\n"


def listing(rows: Sequence[tuple[str, str]], width: int = 0) -> str:
    """Returns the terms, with their explanations beside them. `width` is that of the terms, at least."""
    width = max(width, *(len(term) for term, _ in rows)) + 4
    lines = [
        textwrap.fill(f"  {term}".ljust(width) + text, _WIDTH, subsequent_indent=" " * width, break_on_hyphens=False)
        for term, text in rows
    ]
    return "\n".join(lines)


def corpus_keys() -> list[Key]:
    from speakerlib.local import corpora

    return [path_key(name, "PATH", text) for module in corpora().values() for name, text in module.PATHS.items()]


def _recipe_listing() -> str:
    from speakerlib.local import corpora
    from speakerlib.steps.cli.config import packaged_recipes, recipe_summary

    rows = []
    for name in packaged_recipes():
        rows.append((f"recipe={name}", recipe_summary(name)))
        rows += [(f"  {key}=PATH", text) for key, text in getattr(corpora().get(name), "PATHS", {}).items()]
    return listing(rows)


def command_names() -> list[str]:
    return [module.name for module in iter_modules(steps.__path__) if not module.ispkg]


def load_command(name: str) -> Command:
    require(name in command_names(), f"{name} is not a step; choose from {', '.join(command_names())}")
    return import_module(f"{steps.__name__}.{name}").COMMAND

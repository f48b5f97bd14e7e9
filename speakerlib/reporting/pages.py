"""Self-contained HTML pages. Their templates lie in this folder, and may extend page.html."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from speakerlib.runtime.files import atomic_file


def write_page(path: Path, template: str, **values: Any) -> None:
    """Writes a page from a template. The values are escaped, so users' text stays text."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    loader = FileSystemLoader(Path(__file__).parent)
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=StrictUndefined)
    page = environment.get_template(template).render(version=version("speakerlib"), **values)
    with atomic_file(path) as stream:
        stream.write(page.encode(errors="backslashreplace"))  # A file's name need not be UTF-8.

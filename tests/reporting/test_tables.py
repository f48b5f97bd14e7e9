import csv
import io
import subprocess
import sys
from pathlib import Path

import pytest

from speakerlib.errors import printable
from speakerlib.reporting.plots import line_plot, rendered
from speakerlib.reporting.report import Report, Section, write_report
from speakerlib.reporting.tables import Table, spreadsheet_text


@pytest.mark.parametrize("cell", ["=1+1", "+1", "-1+1", "@A1", " =1", "\t1", "\r=1", "\n=1", "\uff1d1", "-1\n=1", "-e"])
def test_a_formula_stays_text(cell):
    assert spreadsheet_text(cell) == "'" + printable(cell)
    assert list(csv.reader(io.StringIO(Table([cell], [[cell]]).as_csv(), newline=""))) == [["'" + printable(cell)]] * 2


@pytest.mark.parametrize("cell", ["Ana María", "a=b", "-0.5", "-1e+09", "12", ""])
def test_names_and_numbers_stay_as_they_are(cell):
    assert spreadsheet_text(cell) == cell


def test_tables_keep_their_figures_and_show_no_control_characters():
    table = Table(["name", "EER"], [["\x1b[2J\n", "1.50"], ["007", "10.00"]])
    assert table.as_text().splitlines() == ["name         EER", r"\x1b[2J\n   1.50", "007        10.00"]
    assert Table(["name", "EER"], []).as_text() == "name  EER"
    assert r"| a\|b" in Table(["name"], [["a|b"]]).as_markdown()


def test_latex_holds_no_command_of_the_users():
    table = Table(["system", "EER %"], [[r"\input{x} $a_b^c$ & #~", "-0.5"], ["[a] --b\n", "-"], ["*<|>", "1"]])
    assert table.as_latex().splitlines()[1:] == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"system & EER \% \\",
        r"\midrule",
        r"\textbackslash{}input\{x\} \$a\_b\textasciicircum{}c\$ \& \#\textasciitilde{} & -0.5 \\",
        r"{[}a] -{}-b\textbackslash{}n & -- \\",
        r"{*}\textless{}\textbar{}\textgreater{} & 1 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_any_text_is_text_in_a_report(here):
    text = '_"><b>caf\udce9\x1b$\\x$'
    figure = line_plot(text, text, text, {text: ([1, 2], [1, 2])})
    assert rendered(figure, "svg").count(b"$\\x$</text>") == 4
    section = Section(text, Table([text], [[text]]), [figure], text, name="mine")
    write_report(here, Report(text, text, text, [{"label": text}], [text], [text], [section]))
    page = Path("report.html").read_text()
    assert "<b>" not in page
    assert page.count("&#34;&gt;&lt;b&gt;caf") == 12
    written = {path.name for path in here.glob("[!.]*")}
    assert written == {"report.html", "results.csv", "results.tex", "mine.csv", "mine.tex", "mine.png", "mine.pdf"}


def test_importing_the_reports_loads_no_heavy_library():
    code = "import sys, speakerlib.reporting.report; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"tabulate", "jinja2", "matplotlib"} & set(loaded)

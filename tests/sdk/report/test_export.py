import csv
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from ebbline.cli import main
from ebbline_sdk.report import Section, Table, drawing, write_figures, write_tables
from ebbline_sdk.tables import amount

NAMES = ["=HYPERLINK(1)", "+1", "-2+3", "@SUM(A1)", "\t=1", " =1", "0017", "1-2", 'a";=1,"\n']


def rows_in(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, quoting=csv.QUOTE_NONNUMERIC))


def test_names_stay_text_and_amounts_are_exact_numbers(tmp_path):
    rows = [[name, amount(1234567.25, "bytes"), amount(-3), "-", name] for name in NAMES]
    write_tables(
        tmp_path, [Section("s", content=[Table("../By device", ["", "size", "=x", "gap", "why"], rows)])]
    )
    head, *read = rows_in(tmp_path / "01-by-device.csv")
    assert head == ["name", "size (bytes)", "'=x", "gap", "why"]
    assert [row[0] for row in read] == [
        "'=HYPERLINK(1)",
        "'+1",
        "'-2+3",
        "'@SUM(A1)",
        "'\\t=1",
        "' =1",
        "'0017",
        "'1-2",
        'a";=1,"\\n',
    ]
    assert all(row[1:4] == [1234567.25, -3, ""] and row[4][0] not in "=+-@\t " for row in read)


def test_a_name_in_a_figure_stays_text(tmp_path):
    with drawing("Load") as chart:
        chart.axes[0].plot([1, 2], label="<script>$x^$</script>")
        chart.legend()
    write_figures(tmp_path, [Section("s", content=[chart])])
    tree = ElementTree.parse(tmp_path / "01-load.svg")
    assert "<script>$x^$</script>" in list(tree.getroot().itertext())


def test_evaluate_writes_both(tmp_path):
    options = [
        "--figures",
        tmp_path,
        "--figure-format",
        "pdf",
        "--tables",
        tmp_path,
        "--seeds",
        "2",
        "--no-planning",
    ]
    result = CliRunner().invoke(main, ["evaluate", "paper-basic", "--policy", "laxity", *map(str, options)])
    assert result.exit_code == 0, result.output
    assert [path.read_bytes()[:5] for path in tmp_path.glob("*.pdf")] == [b"%PDF-"] * 4
    (path,) = tmp_path.glob("02-mean-*.csv")
    head, *rows = rows_in(path)
    cost, excess, late = next(row[1:2] + row[3:5] for row in rows if row[0] == "no control")
    assert head[1] == "cost (bytes)" and cost == pytest.approx(excess + 2 * late) and cost > 0


def test_a_ratio_is_a_number_with_its_interval_beside_it(tmp_path):
    options = ["--policy", "laxity", "--seeds", "5", "--no-planning", "--tables", str(tmp_path)]
    assert CliRunner().invoke(main, ["evaluate", "demo-cell", *options]).exit_code == 0
    head, *rows = rows_in(next(tmp_path.glob("02-mean-*.csv")))
    found = {row[0]: dict(zip(head, row, strict=True)) for row in rows}
    mdop, none = found["MDOP"], found["no control"]
    assert none["cost ÷ MDOP"] == pytest.approx(none["cost (bytes)"] / mdop["cost (bytes)"])
    assert none["cost ÷ MDOP, low"] < none["cost ÷ MDOP"] < none["cost ÷ MDOP, high"]
    assert (mdop["cost ÷ MDOP"], mdop["cost ÷ MDOP, low"]) == (1, "")

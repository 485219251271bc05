import subprocess
import sys
from importlib.metadata import entry_points

import pytest

WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["torch", "onnx", "polars", "scipy", "tqdm", "rich", "matplotlib", "jinja2"]))
from ebbline.cli import main
main()
"""


def run(*arguments):
    return subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("command", sorted(entry_points(group="ebbline.commands").names))
def test_help_has_an_example_and_needs_no_extra(command):
    assert f"ebbline {command}" in run(command, "--help").stdout.partition("Example")[2]


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [(("evaluate", "paper-basic"), "sdk"), (("train", "paper-basic", "-o", "x.onnx"), "train")],
)
def test_a_missing_extra_names_its_install_line(arguments, extra):
    result = run(*arguments)
    assert result.returncode == 1
    assert f'pip install ".[{extra}]"' in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("library", "arguments", "extra"),
    [("webencodings", ["trace", __file__], "sdk"), ("numpy", ["replay", __file__], "site")],
)
def test_so_does_any_library_that_a_smaller_install_lacks(library, arguments, extra):
    program = WITHOUT_EXTRAS.replace('"torch"', repr(library))
    result = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert f"this needs {library}, which comes with ebbline[{extra}]" in result.stderr

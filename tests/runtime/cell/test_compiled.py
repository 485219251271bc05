import os
import subprocess
import sys

from ebbline.compiled import COMPILED

TWO_CONTROLLERS = "import ebbline; ebbline.CellController('laxity'); ebbline.CellController('mdop')"


def test_a_slower_install_says_so_once_and_why():
    """`make package` runs the cell's tests again on an install that had no compiler."""
    said = subprocess.run([sys.executable, "-c", TWO_CONTROLLERS], capture_output=True, text=True, check=True)
    assert said.stderr.count("not compiled") == (0 if COMPILED else 1)
    if os.environ.get("EBBLINE_TEST_PLAIN"):
        assert "the install could not compile it" in said.stderr

"""No module imports another's private name, or names one in text to patch it. ruff checks attributes."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PRIVATE = re.compile(r"(?:^|\.)_(?!_)[A-Za-z]")


def private_names(source):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names += [module + alias.name for alias in node.names]
        elif isinstance(node, ast.Call):
            texts = [each.value for each in node.args if isinstance(getattr(each, "value", None), str)]
            if re.search(r"(?:attr|patch|patch\.object|import_module)$", ast.unparse(node.func)):
                names += texts
    return [name for name in names if PRIVATE.search(name)]


def test_the_check_finds_each_kind():
    source = "import _thread\nfrom a import _b, c\npatch('ray._private.x')\ngetattr(a, '_d')\nfrom e import __version__"
    assert private_names(source) == ["_thread", "a._b", "ray._private.x", "_d"]


def test_the_source_has_none():
    paths = [path for folder in ("runtime", "sdk", "trainer") for path in (ROOT / folder).rglob("*.py")]
    found = {
        str(path.relative_to(ROOT)): names for path in paths if (names := private_names(path.read_text()))
    }
    assert (len(paths) > 100, found) == (True, {})

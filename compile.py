"""Compile, in place, each module that has a .pxd file beside it. Only those that have changed are built again.

The .py file is the whole program, and runs as it is where there is no compiler. The .pxd only gives C types.
This file is also the hook that an install or a wheel's build runs.
"""

import os
import sys
import sysconfig
from pathlib import Path
from typing import Any

from Cython.Build import cythonize
from Cython.Compiler.Options import get_directive_defaults
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension
from setuptools.errors import BaseError, CCompilerError

ROOTS = ["runtime", "sdk"]

DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,  # annotations are for readers and mypy
    "infer_types": True,
}

FLAGS = (
    []
    if sys.platform == "win32"
    else ["-O2", "-g0", "-w", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
)
"""Fused multiply-adds would round otherwise than Python does."""

REASON = Path("runtime/ebbline/uncompiled.txt")


def compile_modules() -> list[str]:
    """The paths of what was made: the extension modules or, if they cannot be built, a file that says why."""
    for stale in _modules():
        if not stale.with_name(stale.name.partition(".")[0] + ".pxd").exists():
            stale.unlink()
    try:
        _build()
    except (BaseError, CCompilerError) as error:
        for module in _modules():  # compiled modules and plain ones do not mix
            module.unlink()
        REASON.write_text(f"the install could not compile it: {error}")
        print(f"Ebbline's cell step will run many times slower, since {REASON.read_text()}", file=sys.stderr)
        return [str(REASON)]
    REASON.unlink(missing_ok=True)
    return [module.as_posix() for module in _modules()]


def _modules() -> list[Path]:
    return [path for root in ROOTS for path in Path(root).rglob(f"*{sysconfig.get_config_var('EXT_SUFFIX')}")]


def _build() -> None:
    # No compiled class is part of a cycle, and rows come and go by the thousand. A .pxd cannot say so itself.
    get_directive_defaults()["no_gc"] = True
    sources = [types.with_suffix(".py") for root in ROOTS for types in sorted(Path(root).glob("*/**/*.pxd"))]
    names = {".".join(source.with_suffix("").parts[1:]): str(source) for source in sources}
    extensions = cythonize(
        [Extension(name, [source], extra_compile_args=FLAGS) for name, source in names.items()],
        include_path=ROOTS,
        build_dir="build",
        compiler_directives=DIRECTIVES,
        quiet=True,
    )
    packages = {source.parts[1]: str(Path(*source.parts[:2])) for source in sources}
    distribution = Distribution({"ext_modules": extensions, "package_dir": packages})
    build = distribution.get_command_obj("build_ext")
    build.inplace, build.parallel = True, os.cpu_count()
    distribution.run_command("build_ext")


class Hook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build_data["artifacts"] += (made := compile_modules())
        if made != [str(REASON)]:
            build_data |= {"pure_python": False, "infer_tag": True}


if __name__ == "__main__":
    compile_modules()

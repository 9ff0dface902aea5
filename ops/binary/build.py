"""Builds dist/pm-engine: launcher.sh, followed by an archive of the folder that PyInstaller makes.

PyInstaller's own one-file mode stays on as a parent process. Killed, it leaves the engine trading and a copy in /tmp,
and it repeats the Ctrl-C that the terminal has already sent, which the engine takes for "exit at once".
"""

import hashlib
import io
import os
import pkgutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pm_engine.adapters.operator import chart_library

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BINARY = ROOT / "dist/pm-engine"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIREMENTS = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["parquet"]]
PACKAGE = "pm_engine"
SCREENS = {"_tkinter", "antigravity", "idlelib", "tkinter", "turtle", "turtledemo"}
TOOLING = {"distutils", "ensurepip", "lib2to3", "test"}
UNSEEN = {"coincurve._cffi_backend", "tzdata"}  # loaded in ways that PyInstaller cannot follow


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="pm-engine-build-") as scratch:
        archive = pack(freeze(Path(scratch)))
    BINARY.parent.mkdir(exist_ok=True)
    partial = BINARY.with_suffix(".partial")
    partial.write_bytes(launcher_for(archive) + archive)
    partial.chmod(0o755)
    partial.replace(BINARY)
    print(f"Built {BINARY.relative_to(ROOT)}, {BINARY.stat().st_size / 1e6:.0f} MB")


def freeze(scratch: Path) -> Path:
    required = {"pm-engine", *distributions_for(REQUIREMENTS)}
    left_out = SCREENS | TOOLING | set(installed_outside(required))
    ours = modules_in([str(ROOT / PACKAGE)], prefix=f"{PACKAGE}.")
    wanted = {*standard_library(left_out), *ours, *UNSEEN}
    options = [
        *("--name=pm-engine", "--onedir", "--strip", "--noupx", f"--paths={ROOT}"),
        f"--additional-hooks-dir={HERE / 'hooks'}",
        *(f"--{folder}path={scratch / folder}" for folder in ("spec", "work", "dist")),
        *(f"--hidden-import={name}" for name in sorted(wanted)),
        *(f"--exclude-module={name}" for name in sorted(left_out)),
        *(f"--copy-metadata={name}" for name in sorted(required)),
        *(f"--add-data={path}:{path.parent.relative_to(ROOT)}" for path in our_files()),
        f"--add-data={chart_library.bundle_path()}:{Path(chart_library.BUNDLE).parent}",  # and no more of plotly
    ]
    environment = os.environ | {"PYINSTALLER_CONFIG_DIR": str(scratch), "PYI_LOG_LEVEL": "ERROR"}
    subprocess.run([sys.executable, "-m", "PyInstaller", *options, HERE / "entry.py"], env=environment, check=True)
    return scratch / "dist/pm-engine"


def distributions_for(requirements: Iterable[str], extras: Iterable[str] = ()) -> Iterator[str]:
    """All that installing those brings."""
    for needed in map(Requirement, requirements):
        if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield canonicalize_name(needed.name)
            yield from distributions_for(metadata.requires(needed.name) or (), needed.extras)


def installed_outside(required: set[str]) -> Iterator[str]:
    """The extras and tools that happen to be installed, which an optional import would drag in."""
    for module, owners in metadata.packages_distributions().items():
        if module != PACKAGE and required.isdisjoint(map(canonicalize_name, owners)):
            yield module


def standard_library(left_out: set[str]) -> Iterator[str]:
    folders = [sysconfig.get_path("stdlib"), sysconfig.get_config_var("DESTSHARED")]  # the second has those in C
    return modules_in(folders, sys.stdlib_module_names - left_out)


def modules_in(folders: list[str], names: Iterable[str] | None = None, prefix: str = "") -> Iterator[str]:
    """Those modules and all below them, without importing any. A strategy may want one that we never do."""
    for module in pkgutil.iter_modules(folders):
        if module.name not in ("test", "tests") and (names is None or module.name in names):
            yield prefix + module.name
            if module.ispkg:
                yield from modules_in(
                    [f"{folder}/{module.name}" for folder in folders], None, f"{prefix}{module.name}."
                )


def our_files() -> list[Path]:
    """Templates and static files, and the sources too, so that a traceback shows its lines."""
    folders = os.walk(ROOT / PACKAGE, followlinks=True)
    paths = (Path(folder, name) for folder, _, names in folders for name in names)
    return sorted(path for path in paths if "__pycache__" not in path.parts)


def pack(folder: Path) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=4) as archive:
        archive.add(folder, ".")
    return buffer.getvalue()


def launcher_for(archive: bytes) -> bytes:
    script = (HERE / "launcher.sh").read_text()
    script = script.replace("@BUILD@", hashlib.sha256(archive).hexdigest()[:16])
    return script.replace("@ARCHIVE_LINE@", str(script.count("\n") + 1)).encode()


if __name__ == "__main__":
    main()

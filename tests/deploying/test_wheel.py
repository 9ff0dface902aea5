"""The package as pip installs it, in a virtualenv that has only the dependencies that `make demo` installs."""

import os
import shutil
import subprocess
import sysconfig
import tomllib
import venv
import zipfile
from importlib import metadata, util
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.guarded import sitecustomize as guarded

ROOT = Path(__file__).parents[2]
LINKED_FOLDERS = ["adapters", "engine", "lifecycle", "strategies"]


def build(builder, version, folder):
    [artifact] = builder.build(directory=str(folder), versions=[version])
    return artifact


def source_files(folder):
    """Relative to the repository. `os.walk` does not follow links."""
    for parent, _, names in os.walk(ROOT / folder):
        if Path(parent).name != "__pycache__":
            yield from (Path(parent, name).relative_to(ROOT).as_posix() for name in names)


def demo_pins():
    first_group = (ROOT / "constraints.txt").read_text().split("\n\n")[0]
    return {line.partition("==")[0] for line in first_group.splitlines() if not line.startswith("#")}


def installed_by(requirements, extras=()):
    for needed in map(Requirement, requirements):
        if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield canonicalize_name(needed.name)
            yield from installed_by(metadata.requires(needed.name) or (), needed.extras)


def demo_dependencies():
    names = demo_pins()
    return [each for each in metadata.distributions() if canonicalize_name(each.name) in names]


def install(wheel, folder):
    """Returns a function that runs the virtualenv's Python. Dependencies are linked, so no network is needed."""
    venv.create(folder / "venv", symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder / "venv"}))
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    for distribution in demo_dependencies():
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(distribution.locate_file(name))
    environment = os.environ | {"PYTHONPATH": str(Path(guarded.__file__).parent)}

    def python(*arguments):
        command = [folder / "venv/bin/python", *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=100)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    return python


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, as `python -m build` does it. A wrong setting there silently drops the linked folders."""
    folder = tmp_path_factory.mktemp("dist")
    shutil.unpack_archive(build(SdistBuilder(str(ROOT)), "standard", folder), folder / "unpacked")
    [project] = (folder / "unpacked").iterdir()
    return build(WheelBuilder(str(project)), "standard", folder)


def test_the_wheel_holds_one_package_with_every_file_of_the_product(wheel):
    expected = set(source_files("pm_engine"))
    for folder in LINKED_FOLDERS:
        expected.update(f"pm_engine/{file}" for file in source_files(folder))
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == expected
    assert {"pm_engine/py.typed", "pm_engine/adapters/operator/page/index.html"} <= packed


def test_make_demo_installs_what_the_package_needs_and_nothing_else():
    """It installs these pins with no resolver, so pip would neither add one that is missing nor drop a misspelt one."""
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert demo_pins() == {"editables", *installed_by(dependencies)} - {"pip"}  # a virtualenv has that


def test_the_wheel_runs_the_demo(wheel, tmp_path):
    output = install(wheel, tmp_path)("-m", "pm_engine", "demo", "--for", "3")
    assert " fill " in output
    assert "#token=" in output


def test_an_editable_install_exposes_the_one_package_and_no_other_folder(need, tmp_path):
    need(util.find_spec("editables"), "editables is missing: run `make test`")
    python = install(build(WheelBuilder(str(ROOT)), "editable", tmp_path), tmp_path)
    where = python("-c", "import pm_engine.strategies.dip as dip; print(dip.__file__)")
    assert Path(where.strip()).samefile(ROOT / "strategies/dip.py")
    exposed = python("-c", f"from importlib.util import find_spec; print(*filter(find_spec, {LINKED_FOLDERS}))")
    assert exposed.strip() == ""

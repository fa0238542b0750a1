"""What is built from the checkout works outside it, in a clean virtual environment."""

import functools
import os
import re
import sys
import tomllib
from pathlib import Path

import pytest

from bridge_lab.programs.checkout import ROOT

UV = Path(sys.executable).with_name("uv")
PACKAGES = {
    project["name"]: (path.parent, project)
    for path in sorted(ROOT.glob("packages/*/pyproject.toml"))
    for project in [tomllib.loads(path.read_text())["project"]]
}
# Imports every module, as a dependency that is not declared shows only then.
IMPORT_ALL = """
import importlib, pkgutil, sys
package = importlib.import_module(sys.argv[1])
assert package.__file__.startswith(sys.prefix)
for module in pkgutil.walk_packages(package.__path__, f"{sys.argv[1]}."):
    importlib.import_module(module.name)
"""


@pytest.fixture(scope="module")
def build(run, tmp_path_factory):
    @functools.cache
    def build(source):
        directory = tmp_path_factory.mktemp("wheel")
        run(
            sys.executable, "-m", "hatchling", "build", "--target=wheel", "--directory", directory, cwd=source
        )
        (wheel,) = directory.iterdir()
        return wheel

    return build


@pytest.fixture
def environment(run, tmp_path):
    """Installs into a new virtual environment, at the locked versions, and returns its bin directory."""

    def install(*requirements):
        run(UV, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
        locked = ("--python=venv/bin/python", "--constraint", ROOT / "requirements.txt")
        run(UV, "pip", "install", *locked, *requirements, cwd=tmp_path)
        return tmp_path / "venv/bin"

    return install


def with_siblings(name):
    siblings = (other for other in PACKAGES[name][1]["dependencies"] if other in PACKAGES)
    return {name}.union(*map(with_siblings, siblings))


@pytest.mark.parametrize("name", PACKAGES)
def test_a_packages_own_wheel_starts(run, build, environment, name):
    programs = environment(*(build(PACKAGES[each][0]) for each in with_siblings(name)))
    directory, project = PACKAGES[name]
    (module,) = directory.glob("src/bridge_*")
    run(programs / "python", "-c", IMPORT_ALL, module.name, cwd=programs)
    for script in project.get("scripts", {}):
        printed = run(programs / script, "--help", cwd=programs).lower()
        assert ("--help" if script.startswith("kubectl_complete") else "usage") in printed


def demo_runs(run, programs):
    # No PATH to our own environment, and no terminal, so that it ends by itself.
    story = run(programs / "kubectl-bridge", "demo", cwd=programs, env=os.environ | {"PATH": os.defpath})
    assert len(set(re.findall(r"Ready on chart (\S+),", story))) == 2, story


@pytest.mark.soak
def test_the_demo_runs_from_the_wheel(run, build, environment):
    demo_runs(run, environment(f"{build(ROOT)}[demo]"))


@pytest.mark.soak
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_after_a_plain_pip_install(run, build, tmp_path, source):
    """As a user installs it: with pip, at the newest versions. From Git, that is the last commit."""
    # Python 3.11's own pip refuses a git+file URL that names no host.
    url = build(ROOT).as_uri() if source == "wheel" else f"git+file://localhost{ROOT}"
    run(sys.executable, "-m", "venv", tmp_path)
    run(tmp_path / "bin/pip", "install", f"bridge-operator[demo] @ {url}", cwd=tmp_path)
    demo_runs(run, tmp_path / "bin")

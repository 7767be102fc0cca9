"""Install foldwise as a new user would, outside the checkout, and do its main job there.

Each install gets a new environment, binary wheels only, an empty cache of kernels and a PATH without a compiler.
"""

import argparse
import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
SOURCES = ("wheel", "git", "lowest")
UNWANTED = {"jax", "keras", "pandas", "pyarrow", "tensorflow", "torch"}


def build(folder):
    """The wheel, which is built from the sdist. Both must hold the right files."""
    subprocess.run([sys.executable, "-m", "build", "-qq", "--outdir", folder, ROOT], check=True)
    (wheel,), (sdist,) = folder.glob("*.whl"), folder.glob("*.tar.gz")
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
        assert any(name.endswith("/LICENSE") for name in archive.namelist()), "The wheel lacks the licence."
    assert not (odd := shipped ^ files_of(ROOT / "src", ["foldwise"])), f"The wheel and the source differ in {odd}."
    with tarfile.open(sdist) as archive:
        shipped = {name.partition("/")[2] for name in archive.getnames()} - {"PKG-INFO", ".gitignore"}
    listed = files_of(ROOT, SETTINGS["tool"]["hatch"]["build"]["targets"]["sdist"]["only-include"])
    assert not (odd := shipped ^ listed), f"The sdist and the source differ in {odd}."
    return wheel


def files_of(folder, names):
    paths = (path for name in names for path in (folder / name, *(folder / name).rglob("*")))
    return {path.relative_to(folder).as_posix() for path in paths if path.is_file() and path.suffix != ".pyc"}


def extras(*names):
    listed = (line for name in names for line in SETTINGS["project"]["optional-dependencies"][name])
    return [line for line in listed if not line.startswith("foldwise")]


def lower_bounds():
    """Every bound as a pin, so one that cannot be installed beside the others fails."""
    return "\n".join([*SETTINGS["project"]["dependencies"], *extras("dask", "export")]).replace(">=", "==")


class Home:
    """A user's folder, with the examples and a new environment."""

    def __init__(self, folder, python):
        self.folder, self.bin = folder, folder / "environment" / "bin"
        shutil.copytree(ROOT / "examples", folder / "examples")
        subprocess.run([python, "-m", "venv", self.bin.parent], check=True)
        if git := shutil.which("git"):
            (self.bin / "git").symlink_to(git)
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        self.variables |= {"PATH": str(self.bin), "FOLDWISE_CACHE_DIR": str(folder / "kernels")}

    def run(self, *command):
        done = subprocess.run(command, cwd=self.folder, env=self.variables, capture_output=True, text=True)
        if done.returncode or "Warning" in done.stderr:
            raise SystemExit(f"{' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
        return done.stdout

    def install(self, requirements, pins):
        (self.folder / "pins.txt").write_text(pins)
        self.run("pip", "install", "--no-compile", "--only-binary", ":all:", "--constraint", "pins.txt", *requirements)
        listed = json.loads(self.run("pip", "list", "--format", "json"))
        return {package["name"].lower().replace("_", "-"): package["version"] for package in listed}


def do_the_main_job(home):
    table, out = "examples/penguins.csv", home.folder / "foldwise-out"
    home.run("foldwise", "fit", table, "--target", "species")
    assert json.loads((out / "result.json").read_text("utf-8"))["test"]["accuracy"]["value"] > 0.95
    assert "Plotly.newPlot" in (out / "report.html").read_text("utf-8")
    printed = home.run("foldwise", "predict", out / "model.foldwise", table, "--keep", "species")
    right = [row["prediction"] == row["species"] for row in csv.DictReader(printed.splitlines())]
    assert len(right) == 344
    assert sum(right) > 330
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[1]
    assert "baseline" in home.run("python", "-c", example)


def check(home, source, wheel, tests):
    place = f"git+{ROOT.as_uri()}" if source == "git" else wheel
    pins = lower_bounds() if source == "lowest" else ""
    versions = home.install([place], pins)
    assert not (present := UNWANTED & set(versions)), f"Installing foldwise brought {present}."
    do_the_main_job(home)
    names = (line.partition(">=")[0] for line in SETTINGS["project"]["dependencies"])
    found = ", ".join(f"{name} {versions[name]}" for name in names)
    print(f"{source}, {home.run('python', '--version').strip()}: the main job ran, with {found}.", flush=True)
    if tests is not None:
        home.install(extras("dask", "dev"), pins)
        variables = home.variables | {"PATH": os.environ["PATH"]}  # The report's tests need a browser.
        subprocess.run([home.bin / "python", "-m", "pytest", "-q", *tests], cwd=ROOT, env=variables, check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", nargs="+", choices=SOURCES, default=SOURCES, help="git installs the last commit")
    parser.add_argument("--pythons", nargs="+", default=[sys.executable], help="the lowest versions use the first")
    parser.add_argument("--tests", nargs=argparse.REMAINDER, help="then run pytest in each, with these arguments")
    arguments = parser.parse_args()
    with TemporaryDirectory() as built:
        wheel = build(Path(built))
        for source in arguments.sources:
            for python in arguments.pythons[: 1 if source == "lowest" else None]:
                with TemporaryDirectory() as folder:
                    check(Home(Path(folder), python), source, wheel, arguments.tests)


if __name__ == "__main__":
    main()

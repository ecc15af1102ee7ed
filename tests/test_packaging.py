"""The wheel holds every module, with or without the symbolic links in the checkout."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
FOLDERS = {
    "mathcheck": "mathcheck",
    "reference": "mathcheck/reference",
    "properties": "mathcheck/properties",
}


def test_a_wheel_built_without_links_has_every_file(tmp_path):
    source, wanted = tmp_path / "source", {"pytest_mathcheck.py"}
    for folder, installed in FOLDERS.items():
        junk = shutil.ignore_patterns("__pycache__", *FOLDERS)
        shutil.copytree(ROOT / folder, source / folder, ignore=junk)
        files = (each.relative_to(source / folder) for each in (source / folder).rglob("*.*"))
        wanted |= {f"{installed}/{each.as_posix()}" for each in files}
    for link in ("reference", "properties"):  # What git leaves with core.symlinks=false.
        (source / "mathcheck" / link).write_text(f"../{link}")
    for name in ("pyproject.toml", "README.md", "LICENSE", "pytest_mathcheck.py"):
        shutil.copy(ROOT / name, source)
    build = "import sys; from setuptools import build_meta; build_meta.build_wheel(sys.argv[1])"
    subprocess.run(
        [sys.executable, "-c", build, tmp_path], cwd=source, check=True, capture_output=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == wanted

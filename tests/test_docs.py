"""The manual's code and the demo run as a reader would run them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def extract_script(page: str) -> str:
    """Return the page's Python blocks at their original line numbers, for accurate tracebacks."""
    script = ""
    for block in BLOCK.finditer(page):
        script += "\n" * (page.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    return script


def run_script(script: Path, directory: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, script], cwd=directory, capture_output=True, text=True)


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SCRIPTS = {page.name: extract_script(page.read_text(encoding="utf-8")) for page in PAGES}


def test_extraction_keeps_only_python_blocks_and_their_line_numbers():
    page = "# Title\n```python\na = 1\n```\n```sh\nls\n```\n```python\nb = a\n```\n"
    assert extract_script(page).splitlines() == ["", "", "a = 1", "", "", "", "", "", "b = a"]


@pytest.mark.slow
@pytest.mark.parametrize("page", [name for name, script in SCRIPTS.items() if script])
def test_python_blocks_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    # A page may tune, and its stored results must not affect other tests.
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    script = tmp_path / "page.py"
    script.write_text(SCRIPTS[page], encoding="utf-8")
    process = run_script(script, tmp_path)
    assert process.returncode == 0, process.stderr


@pytest.mark.slow
def test_the_demo_describes_checks_and_times_a_kernel(tmp_path):
    process = run_script(ROOT / "examples" / "demo.py", tmp_path)
    assert (process.returncode, process.stderr) == (0, "")
    for part in "2D Forward Convolution Kernel", "values match the float64 oracle", "GFLOP/s":
        assert part in process.stdout

"""What the README and the tutorial show runs, and every link between pages leads somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run(folder, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{arguments}: {done.stderr}"
    return done.stdout


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_commands_run(page, tmp_path):
    (tmp_path / "incoming").mkdir()
    for copy in ("events.parquet", "incoming/0.parquet"):
        shutil.copy(ROOT / "datasets/sample.parquet", tmp_path / copy)
    # The tutorial makes its own.
    if page == "README.md":
        run(tmp_path, "-m", "edgetide", "dataset", "convert", "events.parquet", "--out", "events.csv")
    lines = [shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines()]
    # .ci/run has those of cargo.
    commands = [words for words in lines if words[0] != "cargo"]
    assert len(commands) > 5
    for words in commands:
        # A folder's stream has no end of its own.
        run(tmp_path, "-m", *words, *(["--drain"] if "incoming/" in words else []))


def test_the_readmes_python_runs(tmp_path):
    [code] = blocks("README.md", "python")
    assert "Reciprocity" in run(tmp_path, "-c", code)


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in slugs, f"{page.name}: {name}#{anchor}"

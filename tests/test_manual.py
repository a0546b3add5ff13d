"""The manual's commands and examples, run as written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from recordings import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


@pytest.fixture(scope="module")
def home(real_data, yolo_weights, tmp_path_factory):
    """A newcomer's folder, after the README's commands, and what each of those printed."""
    folder, videos = tmp_path_factory.mktemp("home"), real_data / "utd-mhad" / "RGB"
    for action, label in ((1, "swipe"), (4, "clap")):
        (folder / "videos" / label).mkdir(parents=True)
        for subject in range(1, 6):
            video = videos / f"a{action}_s{subject}_t1_color.avi"
            (folder / "videos" / label / f"{subject}.avi").symlink_to(video)
    (folder / "new.mp4").symlink_to(videos / "a4_s7_t2_color.avi")
    printed = {}
    for line in blocks("README.md", "sh")[1].splitlines():
        _, *arguments = shlex.split(line, comments=True)
        result = run(*arguments, cwd=folder)
        assert result.returncode == 0, (line, result.stderr)
        printed[arguments[0]] = result.stdout
    return folder, printed


def test_the_readme_leads_from_a_folder_to_a_prediction(home):
    folder, printed = home
    assert "10 clips extracted" in printed["extract"]
    assert re.search(r"^new\s+clap", printed["predict"], re.M)
    assert all((folder / name).exists() for name in ("preview.html", "model.onnx"))


def test_the_python_examples_run(home):
    folder, _ = home
    script = "".join(
        blocks("docs/python-api.md", "python") + blocks("docs/store-format.md", "python")
    )
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "\nclap\n" in result.stdout
    assert "swipe/1 1 (8, 256, 341, 3)" in result.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []

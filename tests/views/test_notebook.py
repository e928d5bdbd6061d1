from pathlib import Path

import nbformat
from nbclient import NotebookClient
from views.view_helpers import parse

NOTEBOOK = Path(__file__).parents[2] / "docs" / "inspecting-diffs.ipynb"


def test_the_notebook_is_stored_without_outputs():
    assert not any(cell.get("outputs") for cell in nbformat.read(NOTEBOOK, as_version=4).cells)


def test_the_notebook_runs_and_draws_the_wrong_refund(project, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(project / "ipython"))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, timeout=600, startup_timeout=600).execute()
    outputs = [each for cell in notebook.cells for each in cell.get("outputs", [])]
    shown = [each.data for each in outputs if each.output_type == "execute_result"]
    assert all("text/html" in each for each in shown)
    words = [parse(each["text/html"]).words for each in shown]
    assert any(each.startswith("First divergence turn 1, call 4: refund amount") for each in words)
    assert not (project / "recordings").exists()

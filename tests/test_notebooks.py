import runpy
from pathlib import Path

import nbformat
import pytest

store = runpy.run_path(str(Path(__file__).parents[1] / "notebooks/store.py"))
parametrize_notebooks = pytest.mark.parametrize(
    "path", store["NOTEBOOKS"], ids=lambda path: path.stem
)


def get_image_flags(notebook):
    """Return, for each cell, whether its output has a PNG image."""
    return [
        any("image/png" in str(output.get("data")) for output in cell.get("outputs", []))
        for cell in notebook.cells
    ]


@parametrize_notebooks
def test_a_notebook_is_stored_small_with_images_from_one_run_in_order(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert sum(get_image_flags(notebook)) >= 2
    assert path.stat().st_size < 400_000


@pytest.mark.slow
@parametrize_notebooks
def test_a_notebook_runs_top_to_bottom_and_shows_images_where_the_stored_one_does(path):
    assert get_image_flags(store["execute_notebook"](path)) == get_image_flags(
        nbformat.read(path, as_version=4)
    )

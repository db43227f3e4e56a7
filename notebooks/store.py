"""Run the notebooks again, and store them with outputs that GitHub can render."""

import base64
import io
import tempfile
import time
from pathlib import Path

import click
import nbclient
import nbformat
from PIL import Image

from pyramid_env.support.files import write_atomically

NOTEBOOKS = sorted(Path(__file__).parent.glob("*.ipynb"))


def execute_notebook(path):
    """Run the notebook in an empty directory, so that it can import only installed packages."""
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as directory:
        nbclient.execute(
            notebook,
            directory,
            timeout=600,
            coalesce_streams=True,
            record_timing=False,
            store_widget_state=False,
        )
    return notebook


def clean_outputs(notebook):
    """Remove stderr and widget views, which need a kernel, and compress the images."""
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
            for output in cell.outputs:
                output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
                if "image/png" in output.get("data", {}):
                    output.data["image/png"] = quantize_png(output.data["image/png"])


def quantize_png(png):
    """Convert a base64 PNG to a palette image, which is about a third of the size."""
    image, file = Image.open(io.BytesIO(base64.b64decode(png))), io.BytesIO()
    image.convert("RGB").quantize().save(file, "png", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


@click.command(help=__doc__ + " Without PATHS, all of them.")
@click.argument("paths", nargs=-1, type=click.Path(exists=True, dir_okay=False))
def main(paths):
    for path in paths or NOTEBOOKS:
        start = time.monotonic()
        notebook = execute_notebook(path)
        clean_outputs(notebook)
        with write_atomically(path) as temporary_path:
            nbformat.write(notebook, temporary_path)
        print(f"Stored {path}, which ran in {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()

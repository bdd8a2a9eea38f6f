"""python -m docs.run_notebooks [NOTEBOOK ...]: run notebooks and store their outputs."""

import sys
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"


def executed(path: Path, directory: Path) -> Any:
    notebook = nbformat.read(path, 4)
    resources = {"metadata": {"path": str(directory)}}
    options = {"timeout": 900, "record_timing": False, "extra_arguments": ["--matplotlib=inline"]}
    NotebookClient(notebook, resources=resources, **options).execute()
    return notebook


def main() -> None:
    for path in map(Path, sys.argv[1:] or sorted(FOLDER.glob("*.ipynb"))):
        notebook = executed(path, path.parent)
        for cell in notebook.cells:
            # Progress bars and libraries' warnings name this machine's paths: shown, not stored.
            for output in [
                each for each in cell.get("outputs", []) if each.get("name") == "stderr"
            ]:
                print(f"{path.name}: {output.text.strip()}", file=sys.stderr)
                cell.outputs.remove(output)
        nbformat.write(notebook, path)


if __name__ == "__main__":
    main()

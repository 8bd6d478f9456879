import io
import json
from pathlib import Path

from matplotlib.figure import Figure

NOTEBOOK = Path(__file__).parents[1] / "experiments" / "notebooks" / "tour.ipynb"


def test_every_cell_runs_and_draws_its_figure():
    cells = json.loads(NOTEBOOK.read_text())["cells"]
    setup, *drawing = (cell["source"] for cell in cells if cell["cell_type"] == "code")
    names = {}
    exec("".join(line for line in setup if not line.startswith("%")), names)
    for *statements, shown in drawing:
        exec("".join(statements), names)
        figure = eval(shown, names)
        assert isinstance(figure, Figure)
        figure.savefig(io.BytesIO(), format="raw", dpi=30)
    assert len(drawing) == 5
    assert names["accuracy"] > 0.8

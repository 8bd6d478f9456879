import io
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

NOTEBOOKS = Path(__file__).parents[1] / "experiments" / "notebooks"


def run(name):
    """The notebook's variables, and the figure that each cell after the first ends in."""
    cells = json.loads((NOTEBOOKS / f"{name}.ipynb").read_bytes())["cells"]
    setup, *drawing = (cell["source"] for cell in cells if cell["cell_type"] == "code")
    names, figures = {}, []
    exec("".join(line for line in setup if not line.startswith("%")), names)
    for *statements, shown in drawing:
        exec("".join(statements), names)
        figures.append(eval(shown, names))
        assert isinstance(figures[-1], Figure)
        figures[-1].savefig(io.BytesIO(), format="raw", dpi=30)
    return names, figures


def test_the_tour_runs_and_shows_every_method():
    names, figures = run("tour")
    assert len(figures) == 5
    assert names["accuracy"] > 0.8
    # An ordered dither has power on a few rings only, and a line between gaps draws nothing.
    bayer, clustered, diffused, _ = figures[2].axes[1].lines
    for line in bayer, clustered:
        assert line.get_marker() != "None"
        assert np.nanmin(line.get_ydata()) > np.nanmedian(diffused.get_ydata())


def test_gradient_descent_learns_a_kernel_and_a_screen():
    names, _ = run("learning")
    assert names["kernel_ratio"] < 0.97 and names["screen_ratio"] < 1.05
    families = {name: answer.family for name, answer in names["answers"].items()}
    assert families == {"kernel": "error_diffusion", "screen": "ordered"}

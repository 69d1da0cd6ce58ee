"""In a live Jupyter kernel."""

import pytest

CELLS = {
    'import derive\nderive.load_model("elongation")': r"\mathrm{after}(T)",
    'derivation = derive.solve("telegraph", time="t")\nderivation': "The law in time",
    "derivation.master": r"\dot{P}_{\mathrm{on}}(m)",
    "derivation.system": r"\frac{\partial G_{\mathrm{on}}(z)}{\partial t}",
    'derive.solve("splicing").master': r"\dot{P}(u, s)",
    'derive.solve("cell_cycle").system': r"\frac{\partial G(z)}{\partial t}",
}
PLOTS = [
    'derivation.plot({"k_on": 1, "k_off": 1, "k_syn": 8, "v": 1, "t": 2});',
    'derive.solve("splicing", values={"a": 1, "b": 2, "beta": 2, "gamma": 1}).plot();',
]


@pytest.mark.slow
def test_a_notebook_shows_mathematics_and_plots():
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in (*CELLS, *PLOTS)])
    nbclient.NotebookClient(notebook, timeout=300, startup_timeout=300).execute()
    shown = [next(output.data for output in cell.outputs if "data" in output) for cell in notebook.cells]
    for data, expected in zip(shown, CELLS.values(), strict=False):
        assert expected in data["text/markdown"]
    assert all("image/png" in data for data in shown[len(CELLS) :])

"""A prediction's share for each node, drawn on the graph or molecule."""

import io
import os

import matplotlib.image
import networkx as nx
import numpy as np
from jaxtyping import Float
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from gin_jax.errors import InputError
from gin_jax.extras import import_extra
from gin_jax.graphs.collection import Graphs
from gin_jax.graphs.networkx_graphs import to_networkx
from gin_jax.graphs.options import MoleculeOptions
from gin_jax.graphs.smiles_parsing import parse_smiles
from gin_jax.inference.trained import TrainedModel
from gin_jax.wl.drawing import MAX_NODES


def draw_shares(path: str | os.PathLike[str], trained: TrainedModel, graph: Graphs, output: int | None = None) -> None:
    """Colour each node of one graph by its share in an output: by default the predicted class, or the first target.

    For a class, the share is in its logit less the mean of the others: only differences between logits matter.
    For a number, it is in the distance from the training mean.
    """
    graph = trained.prepare_graphs(graph)
    if not 0 < graph.num_nodes <= MAX_NODES:
        raise InputError(f"graphs of 1 to {MAX_NODES} nodes can be drawn, not of {graph.num_nodes}")
    task, shares = trained.task, trained.node_shares(graph)
    if output is None:
        output = int(trained.scores(graph)[0].argmax()) if task.is_single_label else 0
    values = shares[:, output]
    if task.is_single_label:
        values = values - np.delete(shares, output, axis=1).mean(axis=1)
    if task.kind == "regression":
        values = values - task.centre[output] / len(values)
    reach = max(float(np.abs(values).max()), 1e-9)
    palette = ScalarMappable(Normalize(-reach, reach), "coolwarm")
    fills = palette.to_rgba(values)

    figure = Figure(figsize=(7, 5.5), layout="constrained")
    axes = figure.subplots()
    if graph.molecules and graph.ids is not None:
        axes.imshow(_molecule_picture(graph.ids[0], graph.molecule_options, fills))
        axes.set_axis_off()
    else:
        drawn = to_networkx(graph)
        nx.draw(
            drawn,
            nx.spring_layout(drawn, seed=0),
            axes,
            node_color=fills,
            with_labels=len(drawn) < 60,
            edge_color="grey",
        )
    subject = f"class {task.classes[output]}" if task.is_single_label else task.names[output]
    subject += " less its training mean" * (task.kind == "regression")
    axes.set_title(f"Each node's share in {subject} (sum {values.sum():.3g})", parse_math=False)
    figure.colorbar(palette, ax=axes, shrink=0.7)
    figure.savefig(path, dpi=110)


def _molecule_picture(smiles: str, options: MoleculeOptions | None, fills: Float[np.ndarray, "atoms 4"]) -> np.ndarray:
    # The standardized chiral tags are features, and would draw the wrong wedges.
    ((molecule, _),) = parse_smiles([smiles], MoleculeOptions(options is None or options.keep_salts, "written"))
    drawer = import_extra("rdkit.Chem.Draw.rdMolDraw2D", "molecules").MolDraw2DCairo(900, 700)
    drawer.drawOptions().useBWAtomPalette()
    colours = dict(enumerate(map(tuple, fills.tolist())))
    drawer.DrawMolecule(molecule, highlightAtoms=list(colours), highlightAtomColors=colours, highlightBonds=[])
    drawer.FinishDrawing()
    return matplotlib.image.imread(io.BytesIO(drawer.GetDrawingText()))

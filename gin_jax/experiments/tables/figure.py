"""Figure 4 of the paper, for any table: each row's training curve, under the ceiling that its model cannot pass."""

import io
from collections.abc import Mapping, Sequence

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gin_jax.experiments.curves import get_usual_config_index
from gin_jax.experiments.tables.layout import CellKey, Entry, list_rows_and_columns

_PANELS_ACROSS = 3
_MAX_COLOURS = 20
_DASH = 2


def draw_training_curves(cell_keys: Sequence[CellKey], entries: Mapping[CellKey, Entry]) -> bytes | None:
    """A PNG with a panel for each column, or None if there are no networks, or too many to tell apart by colour."""
    trained = [
        cell_key for cell_key in cell_keys if cell_key in entries and "train_loss" in entries[cell_key]["curves"]
    ]
    rows, columns = list_rows_and_columns(trained)
    if not 0 < len(rows) <= _MAX_COLOURS:
        return None
    rows.sort(key=list_rows_and_columns(cell_keys)[0].index)  # As in the table.
    across = min(len(columns), _PANELS_ACROSS)
    down = -(-len(columns) // across)
    palette = matplotlib.colormaps["tab10" if len(rows) <= 10 else "tab20"]
    colours = {row: palette(number) for number, row in enumerate(rows)}
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(3.2 * across + 2.4, 2.6 * down), layout="constrained")
        for number, column in enumerate(columns, 1):
            axes = figure.add_subplot(down, across, number, title=column, xlabel="epoch")
            cells = {cell_key.row: entries[cell_key] for cell_key in trained if cell_key.column == column}
            measure = "accuracy" if all("train_accuracy" in entry["curves"] for entry in cells.values()) else "loss"
            axes.set_ylabel(f"training {measure}")
            for turn, (row, entry) in enumerate(cells.items()):
                curve = entry["curves"][f"train_{measure}"]
                axes.plot(range(1, len(curve) + 1), curve, color=colours[row], lw=1, zorder=3 + len(cells) - turn)
                if measure == "accuracy" and entry["ceilings"]:
                    # Rows take turns along the line, so that equal ceilings all show.
                    dashes = (-turn * _DASH, (_DASH, len(cells) * _DASH))
                    axes.axhline(
                        entry["ceilings"][get_usual_config_index(entry)], color=colours[row], lw=1.5, ls=dashes
                    )
        keys = [Line2D([], [], color=colour) for colour in colours.values()] + [Line2D([], [], color="grey", ls=":")]
        figure.legend(keys, [*rows, "ceiling"], loc="outside right center", frameon=False)
        figure.savefig(picture := io.BytesIO(), dpi=90, format="png")
    return picture.getvalue()

import json

import networkx as nx
import numpy as np
from helpers import (
    make_cycle,
    make_graphs,
    run_cli,
    write_paper_format,
)


def test_command_shows_each_round_and_draws(tmp_path, capsys, saved_figures):
    (tmp_path / "two.g6").write_bytes(
        nx.to_graph6_bytes(nx.path_graph(4)) + nx.to_graph6_bytes(nx.star_graph(3), header=False)
    )
    nx.write_graphml(nx.path_graph(4), tmp_path / "path.graphml")
    assert run_cli("wl", tmp_path / "path.graphml", f"{tmp_path}/two.g6:1", "--draw", tmp_path / "wl.png") == 0
    assert capsys.readouterr().out.splitlines()[3:] == [
        "round 1: 3 colours (colour × nodes)",
        "  A  0×2  1×2  2×0",
        "  B  0×3  1×0  2×1",
        "not isomorphic: 1-WL tells them apart in round 1",
    ]
    assert (tmp_path / "wl.png").read_bytes().startswith(b"\x89PNG")
    drawn_colours = [sorted(text.get_text() for text in axes.texts) for axes in saved_figures[0].axes[:2]]
    assert drawn_colours == [["0", "0", "1", "1"], ["0", "0", "0", "2"]]
    assert run_cli("wl", tmp_path / "two.g6", tmp_path / "path.graphml") == 2
    assert "two.g6:0" in capsys.readouterr().err


def test_inspect_reports_ceilings_and_twins(tmp_path, capsys):
    graphs = make_graphs(
        (6, make_cycle(6)),
        (6, make_cycle(3) + make_cycle(3, 3)),
        (6, make_cycle(6)),
        (6, [(0, 1), (2, 3), (4, 5)]),
        labels=[0] * 24,
        targets=np.array([0, 1, 0, 1]),
    )
    assert run_cli("inspect", write_paper_format(tmp_path / "toy.txt", graphs), "--features", "constant", "--json") == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["twins"] == {
        "distinct_graphs": 2,
        "graphs_with_a_twin": 3,
        "groups_in_conflict": 1,
        "graphs_in_conflict": 3,
    }
    assert facts["limits"]["sum"][:2] == [
        {"depth": 0, "distinct": 1, "ceiling": 0.5},
        {"depth": 1, "distinct": 2, "ceiling": 0.75},
    ]
    assert facts["limits"]["mean"][4] == facts["limits"]["max"][4] == {"depth": 4, "distinct": 1, "ceiling": 0.5}

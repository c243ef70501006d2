"""GraphML and graph6, read by NetworkX."""

import re
import warnings
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

import networkx as nx

from gin_jax.datasets.files import File
from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs
from gin_jax.graphs.networkx_graphs import from_networkx
from gin_jax.graphs.options import ReadOptions

_NAMESPACE = "{http://graphml.graphdrawing.org/xmlns}"


def read_graph6(file: File) -> Graphs:
    graphs = []
    for number, line in enumerate(file.read_text().splitlines(), 1):
        if code := line.strip().removeprefix(">>graph6<<"):
            try:
                if not re.fullmatch("[?-~]+", code):
                    raise ValueError("it has other characters than ? to ~")
                graphs.append(nx.from_graph6_bytes(code.encode()))
            except (nx.NetworkXError, ValueError, IndexError) as error:
                raise InputError(f"{file.title}, line {number}: not graph6: {error}") from error
    return from_networkx(graphs, ReadOptions(target=()), file.path.stem)


def read_graphml(files: Sequence[File], name: str, options: ReadOptions) -> Graphs:
    """Read every graph of every file, the files in the order of their names (2 before 10)."""

    def get_sort_key(file: File) -> list[str]:
        return [part.zfill(30) if part.isdigit() else part for part in re.split(r"(\d+)", str(file.path))]

    graphs, ids = [], []
    for file in sorted(files, key=get_sort_key):
        try:
            found = _parse_graphml(file, applies_defaults=options.graphml_defaults)
        except (ElementTree.ParseError, nx.NetworkXError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{file.title}: not GraphML: {error}") from error
        if not found:
            raise InputError(f"{file.title}: holds no graph in GraphML's namespace")
        graphs += found
        ids += [file.path.stem + (f":{index}" if len(found) > 1 else "") for index in range(len(found))]
    return from_networkx(graphs, options, name, ids)


def _parse_graphml(file: File, *, applies_defaults: bool) -> list[Any]:
    root = ElementTree.fromstring(file.read_text() if file.encoding else file.read())
    if root.tag == "graphml":
        for element in root.iter():
            element.tag = element.tag if element.tag.startswith("{") else _NAMESPACE + element.tag
    for key in root.findall(f"{_NAMESPACE}key"):
        key.attrib.setdefault("attr.name", key.attrib["id"])
        for default in key.findall(f"{_NAMESPACE}default"):
            if not (default.text or "").strip():
                key.remove(default)
    reader = nx.readwrite.graphml.GraphMLReader()
    with warnings.catch_warnings(action="ignore"):  # About untyped keys, which are text, and about ports.
        keys, defaults = reader.find_graphml_keys(root)
        graphs = []
        for element in root.findall(f"{_NAMESPACE}graph"):
            reader.edge_ids.clear()
            graphs.append(reader.make_graph(element, keys, defaults))
    # NetworkX records only the defaults of node and edge keys.
    for key_id, value in defaults.items() if applies_defaults else ():
        name, scope = keys[key_id]["name"], keys[key_id]["for"] or "all"
        for graph in graphs:
            if scope == "graph":
                graph.graph.setdefault(name, value)
            if scope == "all":
                graph.graph["node_default"][name] = graph.graph["edge_default"][name] = value
    return graphs

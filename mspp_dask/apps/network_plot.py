"""Draws a network: each module in a colour and a place of its own, with the names of its hubs."""

from io import BytesIO
from typing import Any

import numpy as np

from mspp_dask.io.atomic import atomic_file
from mspp_dask.io.files import need
from mspp_dask.messages import printable

MOST_NODES, MOST_EDGES, MOST_MODULES = 600, 4000, 40
MOST_NAMES, NAMES_IN_MODULE, LONGEST_NAME = 30, 3, 24
COLOURS = [f"C{k}" for k in range(10) if k != 7]  # The eighth is the grey of the other modules.
GAP = 0.9  # Between modules, in units of which a module of n genes has a radius of the root of n.


def plot_network(graph: Any, path: str) -> None:
    with atomic_file(path) as file:
        file.write(draw_network(graph, path.rpartition(".")[2].lower()))


def draw_network(whole: Any, format: str = "png") -> bytes:
    """Draw a graph from `Network.to_networkx`, or its best connected part if it is large."""
    graph = _part_to_draw(whole)
    figure = need("matplotlib.figure", "plot").Figure((10, 9), layout="constrained")
    axes, nodes = figure.add_subplot(), graph.nodes
    title = f"{len(whole):,} genes and {whole.number_of_edges():,} edges"
    if graph.number_of_edges() < whole.number_of_edges():
        title += f", of which {len(graph):,} and {graph.number_of_edges():,} are drawn"
    axes.set_title(title, loc="left")
    axes.set(aspect="equal", adjustable="datalim")
    axes.set_axis_off()
    if len(graph):
        places = _lay_out(graph)
        for negative, colour in (False, "0.55"), (True, "crimson"):
            edges = [(i, j) for i, j, r in graph.edges(data="score") if (r < 0) == negative]
            if edges:
                lines = np.array([[places[i], places[j], [np.nan] * 2] for i, j in edges])
                style = {"color": colour, "linewidth": 0.5, "alpha": 0.5, "zorder": 1}
                label = "negative" if negative else "positive"
                axes.plot(*lines.reshape(-1, 2).T, label=label, **style)
        sizes = np.bincount([module for _, module in whole.nodes(data="module")])
        most = max(degree for _, degree in nodes(data="degree"))
        for module in range(min(len(sizes), len(COLOURS) + 1)):
            own = [n for n in nodes if min(nodes[n]["module"], len(COLOURS)) == module]
            last = module == len(COLOURS)
            axes.scatter(
                *np.reshape([places[n] for n in own], (-1, 2)).T,
                s=[14 + 130 * nodes[n]["degree"] / most for n in own],
                color="0.7" if last else COLOURS[module],
                edgecolors="white",
                linewidths=0.5,
                label="other modules" if last else f"module {module}: {sizes[module]:,} genes",
            )
        legend = figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=9)
        for handle in legend.legend_handles:
            handle.set(**{"sizes": [50]} if hasattr(handle, "set_sizes") else {"linewidth": 2})
        _name_hubs(axes, graph, places)
    figure.savefig(picture := BytesIO(), format=format, dpi=110)
    return picture.getvalue()


def _part_to_draw(whole: Any) -> Any:
    """The best connected genes of the largest modules, and the strongest of their edges."""
    import networkx as nx

    members = _members(whole)[:MOST_MODULES]
    share = min(1, MOST_NODES / max(1, sum(map(len, members))))
    chosen = {node for own in members for node in own[: max(2, int(share * len(own)))]}
    graph = nx.Graph()
    graph.add_nodes_from(each for each in whole.nodes(data=True) if each[0] in chosen)
    edges = [each for each in whole.edges(chosen, data=True) if each[1] in chosen]
    edges.sort(key=lambda edge: (-edge[2]["weight"], sorted(edge[:2])))
    graph.add_edges_from(edges[:MOST_EDGES])
    return graph


def _members(graph: Any) -> list[list[int]]:
    """The nodes of each module, with hubs first as in the graph."""
    members: dict[int, list[int]] = {}
    for node, module in graph.nodes(data="module"):
        members.setdefault(module, []).append(node)
    return [members[module] for module in sorted(members)]


def _lay_out(graph: Any) -> dict[int, np.ndarray]:
    """Give each module a disc, as near as there is room to those that it has edges with."""
    import networkx as nx

    turns = np.arange(6000)
    spiral = 0.8 * np.sqrt(turns) * np.exp(2.39996j * turns)  # Even steps, outwards from 0.
    discs: list[tuple[complex, float]] = []
    places: dict[int, complex] = {}
    for own in _members(graph):
        radius, free = 0.9 * np.sqrt(len(own)), np.ones(len(spiral), bool)
        for centre, other in discs:
            free &= np.abs(spiral - centre) > radius + other + GAP
        linked = [places[other] for node in own for other in graph[node] if other in places]
        distances = np.abs(spiral - np.mean(linked or [0])) + np.abs(spiral) / 2
        discs.append((spiral[np.argmin(np.where(free, distances, np.inf))], radius))
        module = nx.Graph()
        module.add_nodes_from(own)
        module.add_edges_from(edge for edge in graph.edges(own) if edge[1] in module)
        found = nx.spring_layout(module, k=2 / np.sqrt(len(own)), seed=0)
        points = np.array([complex(*found[node]) for node in own])
        # Springs crowd the hubs together, so the distances from the centre are evened out.
        ranks = np.argsort(np.argsort(np.abs(points)))
        spread = np.sqrt((ranks + 0.5) / len(own)) * np.exp(1j * np.angle(points))
        places |= zip(own, discs[-1][0] + radius * spread, strict=True)
    return {node: np.array([place.real, place.imag]) for node, place in places.items()}


def _name_hubs(axes: Any, graph: Any, places: dict[int, np.ndarray]) -> None:
    """Name the first hubs of each module, passing over a name that would cover another."""
    axes.figure.draw_without_rendering()
    members, boxes = _members(graph), list[Any]()
    count = max(NAMES_IN_MODULE, MOST_NAMES // len(members))
    for node in (own[k] for k in range(count) for own in members[:MOST_NAMES] if k < len(own)):
        if graph.nodes[node]["degree"] == 1 and len(graph) > 2 * MOST_NAMES:
            continue
        name = printable(str(graph.nodes[node].get("name") or node))[:LONGEST_NAME]
        text = axes.annotate(
            name,
            places[node],
            (0, 7),
            textcoords="offset points",
            ha="center",
            size=8,
            parse_math=False,
            in_layout=False,
            bbox={"boxstyle": "round,pad=0.15", "color": "white", "alpha": 0.8},
        )
        box = text.get_window_extent().padded(2)
        if len(boxes) == MOST_NAMES or any(map(box.overlaps, boxes)):
            text.remove()
        else:
            boxes.append(box)

"""The control-flow graph of a function, as DOT."""

import graphviz

from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.wording import counted
from tensorglass.workbench.session.llvm_passes import Block
from tensorglass.workbench.views.dot import label

MOST_BLOCKS = 600
_MOST_BLOCKS_WITH_CODE = 60  # beyond that, a block shows only its name and its length
_LINES, _COLUMNS = 4, 40  # of the code in a block


def flow_dot(blocks: list[Block], earlier: list[Block]) -> str:
    """Block N has the id "block-N". Those that differ from `earlier` say so."""
    if len(blocks) > MOST_BLOCKS:
        raise BadValueError(
            f"This function has {len(blocks):,} blocks, and at most {MOST_BLOCKS} are drawn.",
            remedy="Choose a later pass, or read the diff.",
        )
    graph = graphviz.Digraph(
        graph_attr={"bgcolor": "transparent", "nodesep": "0.2", "ranksep": "0.25"},
        node_attr={"shape": "box", "fontname": "Courier", "fontsize": "9", "height": "0.2"},
        edge_attr={"arrowsize": "0.6"},
    )
    before = {block.name: _texts(block) for block in earlier}
    ids = {block.name: f"block-{number}" for number, block in enumerate(blocks)}
    for block in blocks:
        status = ""
        if earlier and before.get(block.name) != _texts(block):
            status = "changed" if block.name in before else "new"
        count = len(block.instructions)
        lines = [f"{block.name}: {counted(count, 'instruction')}"]
        if status:
            lines[0] += f", {status}"
        if len(blocks) <= _MOST_BLOCKS_WITH_CODE:
            lines += _excerpt(block)
        style = {"class": "tg-changed", "penwidth": "2"} if status else {}
        graph.node(ids[block.name], label(*lines, align="l"), id=ids[block.name], **style)
    returning = back_edges(blocks)
    for block in blocks:
        for successor in dict.fromkeys(block.successors):
            style = {"style": "dashed"} if (block.name, successor) in returning else {}
            graph.edge(ids[block.name], ids[successor], **style)
    return str(graph.source)


def back_edges(blocks: list[Block]) -> set[tuple[str, str]]:
    """The edges that close loops: those to a block on the path by which we came."""
    successors = {block.name: iter(block.successors) for block in blocks}
    path = [block.name for block in blocks[:1]]
    seen, found = set(path), set()
    while path:
        following = next(successors[path[-1]], None)
        if following is None:
            path.pop()
        elif following in path:
            found.add((path[-1], following))
        elif following not in seen:
            seen.add(following)
            path.append(following)
    return found


def _texts(block: Block) -> list[str]:
    return [line.text.strip() for line in block.instructions]


def _excerpt(block: Block) -> list[str]:
    texts = _texts(block)
    if len(texts) > _LINES:
        texts[_LINES - 2 : -1] = ["..."]
    return [" " + (t if len(t) <= _COLUMNS else t[: _COLUMNS - 3] + "...") for t in texts]

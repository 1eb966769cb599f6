"""Reading an execution trace, and checking what every one must satisfy."""

from support.traces import strict_json


def read_nodes(path):
    """The nodes of an execution trace, by ascending id."""
    document = strict_json(path.read_bytes())
    assert {"schema", "pid", "time", "start_ts", "nodes", "finish_ts"} <= document.keys()
    assert document["schema"] == "1.1.1-chakra.0.0.4"
    nodes = {node["id"]: node for node in sorted(document["nodes"], key=lambda node: node["id"])}
    assert len(nodes) == len(document["nodes"])
    assert all(node["ctrl_deps"] in nodes for node in nodes.values())
    assert document["nodes"][-1]["id"] == document["nodes"][-1]["ctrl_deps"] == 1
    return nodes


def attribute(node, name):
    return next(entry["value"] for entry in node["attrs"] if entry["name"] == name)

"""Reads TensorFlow's graphs and concrete functions through their own methods, with no import."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from millstream._errors import InvalidArgumentError, UnimplementedError


@dataclass
class Export:
    graph_def: bytes
    setup_targets: list[str] = field(default_factory=list)  # They give the variables their values.
    setup_feeds: dict[str, Any] = field(default_factory=dict)

    # A concrete function's signature, in TensorFlow's tensors, and the ops that it runs for effect.
    inputs: dict[str, Any] | None = None
    outputs: dict[str, Any] = field(default_factory=dict)
    targets: list[str] = field(default_factory=list)


def export(model: Any) -> Export:
    if getattr(getattr(model, "DESCRIPTOR", None), "name", None) == "GraphDef":
        return Export(model.SerializeToString())
    if hasattr(model, "as_graph_def"):
        return _export_graph(model, getattr(model, "captures", ()))
    if hasattr(model, "captured_inputs"):
        return _export_function(model)
    advice = "; call its get_concrete_function()" if hasattr(model, "get_concrete_function") else ""
    raise InvalidArgumentError(
        "a model is a path, the bytes of a GraphDef, a Graph, or TensorFlow's Graph, GraphDef or "
        f"concrete function, not a {type(model).__name__}{advice}"
    )


def _export_function(function: Any) -> Export:
    count = len(function.inputs) - len(function.captured_inputs)
    captures = zip(function.captured_inputs, function.inputs[count:], strict=True)
    exported = _export_graph(function.graph, captures)
    exported.inputs = {tensor.op.name: tensor for tensor in function.inputs[:count]}
    exported.targets = [op.name for op in function.graph.control_outputs]
    structure = function.structured_outputs
    flat = isinstance(structure, Mapping) and all(hasattr(v, "dtype") for v in structure.values())
    if flat and len(structure) == len(function.outputs):
        keys = [str(key) for key in sorted(structure)]  # The order in which TensorFlow flattens.
    else:
        keys = [f"output_{i}" for i in range(len(function.outputs))]
    exported.outputs = dict(zip(keys, function.outputs, strict=True))
    return exported


def _export_graph(graph: Any, captures: Any) -> Export:
    """Turns the placeholder of each captured value into a constant or a variable."""
    graph_def = graph.as_graph_def()
    nodes = {node.name: node for node in graph_def.node}
    variables = {id(variable.handle): variable for variable in getattr(graph, "variables", ())}
    feeds, assignments = {}, []
    names: set[str] = set()
    for outside, placeholder in captures:
        node = nodes[placeholder.op.name]
        if id(outside) in variables:
            _become_variable(node, variables[id(outside)], names)
            feed, assignment = _add_assignment(node, graph_def)
            feeds[feed] = variables[id(outside)].numpy()
            assignments.append(f"^{assignment}")
        elif outside.dtype.name not in ("resource", "variant") and hasattr(outside, "numpy"):
            _become_constant(node, outside)
        else:
            raise UnimplementedError(
                f"the function captures a {outside.dtype.name} as {node.name}, and only variables "
                "and eager tensors can be copied; create it inside the function"
            )
    setup = [graph_def.node.add(name="_setup", op="NoOp", input=assignments).name] if feeds else []
    return Export(graph_def.SerializeToString(), setup, feeds)


def _become_constant(node: Any, tensor: Any) -> None:
    node.op = "Const"
    node.attr.clear()
    value = node.attr["value"].tensor
    node.attr["dtype"].type = value.dtype = tensor.dtype.as_datatype_enum
    value.tensor_shape.CopyFrom(tensor.shape.as_proto())
    elements = tensor.numpy()
    if tensor.dtype.name != "string":
        value.tensor_content = elements.tobytes()
    else:
        value.string_val.extend([elements] if isinstance(elements, bytes) else elements.flat)


def _become_variable(node: Any, variable: Any, names: set[str]) -> None:
    name = stem = variable.name.removesuffix(":0")
    number = 0
    while name in names:  # Eager variables may share a name.
        number += 1
        name = f"{stem}_{number}"
    names.add(name)
    node.op = "VarHandleOp"
    node.attr.clear()
    node.attr["shared_name"].s = name.encode()
    node.attr["dtype"].type = variable.dtype.as_datatype_enum
    node.attr["shape"].shape.CopyFrom(variable.shape.as_proto())


def _add_assignment(handle: Any, graph_def: Any) -> tuple[str, str]:
    """Returns a feed and its target. Feeding keeps values out of the GraphDef, with its 2 GB."""
    feed = graph_def.node.add(name=f"{handle.name}/_captured", op="Placeholder")
    assign = graph_def.node.add(
        name=f"{handle.name}/_assign", op="AssignVariableOp", input=[handle.name, feed.name]
    )
    feed.attr["dtype"].type = assign.attr["dtype"].type = handle.attr["dtype"].type
    return feed.name, assign.name

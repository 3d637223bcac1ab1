"""Run a plan in the IR's interpreter, and a graph by its ops' references. Neither needs a device."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcore import ir
from clcore.schedule.graph import Graph
from clcore.schedule.plans import Memory, Offset, Plan, Scalar


def evaluate_graph(
    graph: Graph, leaves: Mapping[int, Any], offsets: Mapping[int, int] | None = None
) -> dict[int, NDArray[Any]]:
    """Each node's value by NumPy, from leaves as `interpret_plan` takes them."""
    values: dict[int, NDArray[Any]] = {}

    def read(node, at):
        source, strides, offset = node.inputs[at]
        offset, op = offset + (offsets or {}).get(source, 0), graph.nodes[source].op
        if op == "scalar":
            return np.broadcast_to(leaves[source], () if at in node.row.direct else node.domain)
        steps = zip(np.indices(node.domain, sparse=True), strides, strict=True)
        positions = sum((index * stride for index, stride in steps), np.full(node.domain, offset))
        if op == "index":
            return positions
        memory = (leaves if op == "buffer" else values)[source].reshape(-1)
        return memory[offset:] if at in node.row.direct else memory[positions]

    for number, node in enumerate(graph.nodes):
        if node.kind != "leaf":
            value = node.row.reference(node, *[read(node, at) for at in range(len(node.inputs))])
            values[number] = np.asarray(value).astype(node.dtype)
    return values


def interpret_plan(
    plan: Plan, leaves: Mapping[int, Any], offsets: Mapping[int, int] | None = None
) -> dict[int, NDArray[Any]]:
    """The stored nodes' values, given flat arrays for the buffer leaves and NumPy scalars for the others."""
    nodes, memory = plan.graph.nodes, interpret_launches(plan, leaves, offsets)
    stored = (slot for slot in plan.allocations if slot < len(nodes))
    return {slot: memory[slot].view(nodes[slot].dtype).reshape(nodes[slot].shape) for slot in stored}


def interpret_launches(
    plan: Plan, leaves: Mapping[int, Any], offsets: Mapping[int, int] | None = None
) -> dict[int, NDArray[Any]]:
    """The bytes of every slot afterwards."""
    nodes = plan.graph.nodes
    memory = {slot: np.full(nbytes, 0xA5, np.uint8) for slot, nbytes in plan.allocations.items()}
    memory |= {slot: value.view(np.uint8) for slot, value in leaves.items() if nodes[slot].op == "buffer"}
    for launch in plan.launches:
        kernel = launch.spec.build()
        parameters = [op for op in kernel.ops if op.code in ("buffer", "scalar")]
        values: list[Any] = []
        for parameter, argument in zip(parameters, launch.arguments, strict=True):
            if isinstance(argument, Memory):
                raw = memory[argument.slot]
                values.append(
                    raw[: raw.size - raw.size % parameter.dtype.itemsize].view(parameter.dtype.numpy)
                )
            elif isinstance(argument, Offset):
                values.append((offsets or {}).get(argument.slot, 0) + argument.plus)
            elif isinstance(argument, Scalar):
                values.append(np.atleast_1d(leaves[argument.slot]).view(parameter.dtype.numpy)[argument.part])
            else:
                values.append(argument)
        ir.interpret(kernel, launch.global_size, launch.local_size, *values)
    return memory

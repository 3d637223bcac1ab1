"""Reads a pending elementwise expression back as plain data, so that a kernel can apply it many times."""

from clcore.array.core.engine cimport DTYPES, ITEMSIZES
from clcore.array.core.nodes cimport BUFFER_OP, INDEX_OP, SCALAR_OP, Node, operation
from clcore.array.core.strided cimport Strided, storage


def formula_of(Strided result not None, *operands):
    """The steps that compute `result` from the operands, or None if it also depends on other arrays.

    All the arrays have one element. schedule/math/formulas.py describes the steps.
    """
    cdef Node root = storage(result)
    numbers = {storage(<Strided?>operand): number for number, operand in enumerate(operands)}
    steps = []
    root.engine.lock()  # Another thread's evaluation would change the nodes.
    try:
        return tuple(steps) if add_steps(root, numbers, steps) else None
    finally:
        root.engine.unlock()


cdef bint add_steps(Node node, dict numbers, list steps) except -1:
    if node in numbers:
        return True
    if node.op == BUFFER_OP or node.op == INDEX_OP:
        return False
    sources = [<Node>node.links[index].source for index in range(node.count)]
    for source in sources:
        if not add_steps(source, numbers, steps):
            return False
    name, detail = operation(node.op)
    if node.op == SCALAR_OP:
        detail = (<char *>node.value)[:ITEMSIZES[node.dtype]]
    inputs = tuple([numbers[source] for source in sources])
    steps.append((name, DTYPES[node.dtype].name, inputs, detail))
    numbers[node] = len(numbers)
    return True

"""The QR, Hermitian eigenvalue and singular value decompositions. docs/linalg.md describes the methods.

Each op reads a stack over its three reduced axes, and each of its results has a shape of its own.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from clcore.schedule.graph import Node
from clcore.schedule.kernels.decomposition import methods
from clcore.schedule.kernels.decomposition.stacks import Stack, Work
from clcore.schedule.plans import Plan, View
from clcore.schedule.sizes import minimum


class _Call:
    def __init__(self, plan: Plan, number: int, a: View) -> None:
        self.work, self.wanted = Work(plan), plan.graph.results(number)
        self.a = Stack(a._replace(strides=a.strides[-3:]), *plan.graph.nodes[number].reduced)
        self.rank = minimum(self.a.rows, self.a.columns)

    def matrix(self, which: int, rows: int = 0, columns: int = 0) -> Stack:
        """A result. If the graph does not want it, scratch of the given size."""
        if which not in self.wanted:
            return self.work.scratch(self.a.dtype, self.a.matrices, rows, columns)
        plan, number = self.work.plan, self.wanted[which]
        return Stack.dense(
            plan.store(number), self.a.dtype, self.a.matrices, *plan.graph.nodes[number].shape[-2:]
        )

    def vector(self, which: int, dtype: str) -> Stack:
        if which not in self.wanted:
            return self.work.scratch(dtype, self.a.matrices, 1, self.rank)
        return Stack.dense(self.work.plan.store(self.wanted[which]), dtype, self.a.matrices, 1, self.rank)


def schedule_qr(plan: Plan, number: int, a: View) -> None:
    call = _Call(plan, number, a)
    methods.qr(call.work, call.a, call.matrix(0), call.matrix(1), call.vector(2, a.dtype), is_raw=False)


def schedule_reflectors(plan: Plan, number: int, a: View) -> None:
    call = _Call(plan, number, a)
    methods.qr(call.work, call.a, call.matrix(2), call.matrix(0).T, call.vector(1, a.dtype), is_raw=True)


def schedule_eigh(plan: Plan, number: int, a: View) -> None:
    call = _Call(plan, number, a)
    methods.eigh(call.work, call.a, call.vector(0, call.a.real), call.matrix(1))


def schedule_svd(plan: Plan, number: int, a: View) -> None:
    call = _Call(plan, number, a)
    has_vectors = int(0 in call.wanted or 2 in call.wanted)
    m, n, k = (size * has_vectors for size in (call.a.rows, call.a.columns, call.rank))
    methods.svd(call.work, call.a, call.matrix(0, m, k), call.vector(1, call.a.real), call.matrix(2, k, n))


def reference(node: Node, a: Any) -> Any:
    """NumPy's result. Eigenvectors and singular vectors may differ from the kernels' by their signs."""
    a = a[(0,) * len(node.shape)]
    options = {"qr": ("qr", "complete"), "reflectors": ("qr", "raw")}.get(node.op, (node.op,))
    found = getattr(np.linalg, options[0])(a, *options[1:])[node.attribute]
    return found[(slice(None), *map(slice, node.shape[1 - found.ndim :]))].reshape(node.shape)

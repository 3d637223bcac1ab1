"""Solve Poisson's equation on a square with conjugate gradients, and compare with the exact solution.

    python examples/poisson.py [SIDE]

The equation is -(u_xx + u_yy) = f on the unit square, with u = 0 on its edge. It is solved twice: plainly,
and with a multigrid cycle as the preconditioner, which takes about as many steps on a grid of any size.
"""

import argparse
import time

import clcore.array as xp
from clcore.scipy import sparse
from clcore.scipy.sparse.linalg import LinearOperator, cg


def laplacian(side: int) -> sparse.csr_array:
    """The five-point stencil on `side` x `side` inner points, which are numbered row by row."""
    count = side * side
    # The last point of a row is no neighbour of the next row's first.
    along = xp.where(xp.arange(1, count) % side == 0, 0.0, -1.0)
    return sparse.diags_array(
        [-1, along, 4, along, -1], offsets=[-side, -1, 0, 1, side], shape=(count, count)
    )


def interpolation(coarse: int) -> sparse.csr_array:
    """Linear interpolation from `coarse` points on a line to the `2 * coarse + 1` that surround them."""
    column = xp.arange(3 * coarse) // 3
    row = 2 * column + xp.arange(3 * coarse) % 3
    return sparse.csr_array((xp.where(row % 2 == 1, 1.0, 0.5), (row, column)))


def multigrid(side: int) -> LinearOperator:
    """A V-cycle with a damped Jacobi step on the way down and on the way up, which keeps it symmetric."""
    if side == 1:
        return LinearOperator((1, 1), lambda r: r / 4)
    matrix, spread, coarser = laplacian(side), interpolation(side // 2), multigrid(side // 2)

    def cycle(r: xp.Array) -> xp.Array:
        u = 0.2 * r
        left = spread.T @ (r - matrix @ u).reshape(side, side) @ spread
        correction = coarser.matvec(left.ravel()).reshape(left.shape)
        u = u + (spread @ correction @ spread.T).ravel()
        return u + 0.2 * (r - matrix @ u)

    return LinearOperator(matrix.shape, cycle, dtype=matrix.dtype)


def problem(side: int) -> tuple[xp.Array, xp.Array]:
    """The right-hand side, scaled for `laplacian`, and the exact solution."""
    x = xp.linspace(0, 1, side + 2)[1:-1]
    y = x[:, None]
    exact = x * (1 - x) * xp.exp(x) * xp.sin(3 * xp.pi * y)
    f = x * (3 + x) * xp.exp(x) * xp.sin(3 * xp.pi * y) + (3 * xp.pi) ** 2 * exact
    return (f / (side + 1) ** 2).ravel(), exact.ravel()


def main() -> None:
    parser = argparse.ArgumentParser(description="Solve Poisson's equation on an OpenCL device.")
    parser.add_argument("side", nargs="?", type=int, default=511, help="one less than a power of two")
    side = parser.parse_args().side
    if side < 3 or side & (side + 1):
        parser.error(f"the side must be 3, 7, 15, 31 or the like; got {side}")
    matrix, (b, exact) = laplacian(side), problem(side)
    print(f"{matrix.shape[0]:,} unknowns on {b.device!r}")
    for name, preconditioner in [("Plain", None), ("Multigrid", multigrid(side))]:
        cg(matrix, b, M=preconditioner, maxiter=10)  # This builds the kernels.
        start = time.perf_counter()
        u, info = cg(matrix, b, M=preconditioner, rtol=1e-6)
        error = float(abs(u - exact).max())
        if info:
            raise SystemExit(f"poisson: no convergence in {info} steps")
        print(f"{name + ':':11}{time.perf_counter() - start:8.3f} s, largest error {error:.2e}")


if __name__ == "__main__":
    with xp.forbid_host_copies():
        main()

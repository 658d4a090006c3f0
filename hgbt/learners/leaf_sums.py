"""Sums one output's derivatives by leaf, for leaves that are set after their tree has grown."""

from hgbt.jit.compiler import kernel
from hgbt.jit.vectors import load, store
from hgbt.jit.views import Array, clear


@kernel
def sum_by_leaf(leaves: Array, grad_hess: Array, sums: Array) -> None:
    """`sums` interleaves gradients and hessians, as `grad_hess` does."""
    clear(sums)
    for row in range(len(leaves)):
        store(sums, 2 * leaves[row], load(sums, 2 * leaves[row], 2) + load(grad_hess, 2 * row, 2))

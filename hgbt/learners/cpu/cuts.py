"""Which of a feature's allowed cuts a node tries."""

from hgbt.jit.compiler import inline
from hgbt.jit.structs import Struct
from hgbt.jit.views import Array
from hgbt.learners.cpu.records import Node
from hgbt.numeric.draws import Purpose, derive


class AllCuts(Struct):
    @inline
    def narrow(self, begin: int, end: int, node: Node, feature: int) -> tuple[int, int]:
        return begin, end


class RandomCut(AllCuts):
    """One cut, as in extremely randomised trees. A bound on all cuts' gains holds for it too."""

    seed: int
    state: Array  # the round's number, and the output's

    def __init__(self, seed: int, state: Array) -> None:
        self.seed, self.state = derive(seed, Purpose.CUTS), state

    @inline
    def narrow(self, begin: int, end: int, node: Node, feature: int) -> tuple[int, int]:
        tree = derive(derive(self.seed, self.state[0]), self.state[1])
        cut = begin + derive(derive(derive(tree, node.parent), node.count), feature) % (end - begin)
        return cut, cut + 1

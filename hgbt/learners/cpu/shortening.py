"""The rule for a forest's leaves under a link, where one whole Newton step can overshoot."""

from hgbt.jit.compiler import kernel
from hgbt.jit.structs import Job
from hgbt.jit.views import Array
from hgbt.learners.cpu.records import Trees
from hgbt.losses.base import Loss
from hgbt.model.link import Link


class Shortening(Job):
    trees: Trees
    loss: Loss
    means: Array  # per output: the baseline's prediction
    state: Array  # the round's number, and the output's

    def __init__(self, trees: Trees, loss: Loss, baseline: Array, state: Array) -> None:
        self.n_tasks, self.trees, self.loss, self.state = 1, trees, loss, state
        self.means = Link(loss.link).apply(baseline[:, None]).ravel()[-len(baseline) :].copy()

    @kernel
    def run(self, task: int, thread: int) -> None:
        output = self.state[1]
        for i in range(self.trees.n_nodes[output]):
            node = self.trees.nodes[output, i]
            node.value = self.loss.shorten(node.value, self.means[output])

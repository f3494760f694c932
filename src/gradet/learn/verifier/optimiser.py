"""The steps that a net's weights take."""

import numpy as np

from gradet.learn.verifier.net import Net

_ADAM_RATE = 0.15  # as a share of Muon's


class Optimiser:
    """Muon (momentum, made orthogonal) for hidden layers, and Adam for the last layer and the biases.

    Orthogonal steps train a net without normalisation layers in a fraction of Adam's steps.
    """

    def __init__(self, net: Net, decay: float) -> None:
        self.net, self.decay, self.steps = net, decay, 0
        self.momenta, self.squares = net.zero_gradients(), net.zero_gradients()

    def step(self, gradients: list[np.ndarray], rate: float) -> None:
        net = self.net
        self.steps += 1
        for index, (values, gradient) in enumerate(zip((*net.weights, *net.biases), gradients, strict=True)):
            momentum, square = self.momenta[index], self.squares[index]
            momentum += 0.1 * (gradient - momentum)
            if index < len(net.weights) - 1:
                values *= 1 - rate * self.decay
                values -= rate * _orthogonal(momentum + 0.1 * gradient)
            else:
                square += 0.01 * (gradient * gradient - square)
                values -= _ADAM_RATE * rate * momentum / (np.sqrt(square / (1 - 0.99**self.steps)) + 1e-6)
        net.fix()


def _orthogonal(matrix: np.ndarray) -> np.ndarray:
    """The matrix with all its singular values moved near 1, by Newton-Schulz steps."""
    tall = matrix if len(matrix) >= matrix.shape[1] else matrix.T
    tall = tall / (np.linalg.norm(tall) + 1e-12)
    for _ in range(4):
        gram = tall.T @ tall
        tall = 3.4445 * tall + tall @ (gram @ gram * 2.0315 - 4.775 * gram)
    return tall if len(matrix) >= matrix.shape[1] else tall.T

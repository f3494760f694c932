"""The steps that a net's weights take."""

import numpy as np

from gradet.learn.nets.net import Net

_ADAM_RATE = 0.15  # as a share of Muon's


class Optimiser:
    """Muon (momentum, made orthogonal) for hidden layers, and Adam for the last layer and the biases.

    Orthogonal steps train a net without normalisation layers in a fraction of Adam's steps.
    """

    def __init__(self, net: Net, decay: float) -> None:
        self.net, self.decay, self.steps = net, decay, 0
        self.momenta, self.squares = net.zero_gradients(), net.zero_gradients()

    def step(self, gradients: list[np.ndarray], rate: float, hidden: float = 1.0) -> None:
        """Hidden layers learn at the share `hidden` of the rate."""
        net = self.net
        self.steps += 1
        for index, (values, gradient) in enumerate(zip((*net.weights, *net.biases), gradients, strict=True)):
            if index % len(net.weights) < net.frozen:
                continue
            momentum, square = self.momenta[index], self.squares[index]
            momentum += 0.1 * (gradient - momentum)
            if index < len(net.weights) - 1:
                values *= 1 - hidden * rate * self.decay
                values -= hidden * rate * _orthogonal(momentum + 0.1 * gradient)
            else:
                square += 0.01 * (gradient * gradient - square)
                values -= _ADAM_RATE * rate * momentum / (np.sqrt(square / (1 - 0.99**self.steps)) + 1e-6)
        net.fix(trained_only=True)


def _orthogonal(matrix: np.ndarray) -> np.ndarray:
    """The matrix with all its singular values moved near 1, by Newton-Schulz steps."""
    tall = matrix if len(matrix) >= matrix.shape[1] else matrix.T
    tall = tall / (np.linalg.norm(tall) + 1e-12)
    # Each step multiplies by a polynomial in the Gram matrix, so all of them can be taken on that smaller one.
    gram, identity = tall.T @ tall, np.eye(tall.shape[1], dtype=np.float32)
    product = factor = _polynomial(gram, identity)
    for _ in range(3):
        gram = factor @ gram @ factor
        factor = _polynomial(gram, identity)
        product = product @ factor
    tall = tall @ product
    return tall if len(matrix) >= matrix.shape[1] else tall.T


def _polynomial(gram: np.ndarray, identity: np.ndarray) -> np.ndarray:
    return gram @ gram * 2.0315 - 4.775 * gram + 3.4445 * identity

"""Trade recall for time, or time for recall, by deriving another model."""

from dataclasses import replace

from gradet.model.form import Cell, Model


def stricter(model: Model, octaves: float, log_odds: float) -> Model:
    """Raise each stage's threshold by so many octaves of its leniency, and each verifier's. Negative amounts ease."""

    def changed(cell: Cell) -> Cell:
        stages = (replace(s, threshold=s.threshold + round(s.leniency * octaves)) for s in cell.stages)
        return replace(cell, stages=tuple(stages), children=tuple(map(changed, cell.children)))

    verifiers = (replace(net, threshold=net.threshold + log_odds) for net in model.verifiers)
    return replace(model, cells=tuple(map(changed, model.cells)), verifiers=tuple(verifiers))


def for_many_turns(model: Model) -> Model:
    """A search at many angles tests several times as many windows for the same objects, so each must show more."""
    return stricter(model, 0.5, 0.3)


def hastened(model: Model) -> Model:
    """The model that effort="fast" runs: larger objects only, fewer doubtful windows, and the two cheapest nets."""
    model = stricter(model, 1.5, 0.5)
    return replace(model, min_size=1.5 * model.min_size, verifiers=model.verifiers[:2], second_look=False)

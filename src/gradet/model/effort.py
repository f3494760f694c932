"""Trade recall for time, or time for recall, by deriving another model."""

from dataclasses import replace

from gradet.model.form import Cell, Model

WELL_TAUGHT = 4.0  # the `sure` of verifiers that have learned from tens of thousands of examples
_WORTH_THREE_LOOKS = -2.5  # log-odds
SIMILAR = 0.05  # under this threshold, a template also searches for objects that only resemble its picture


def stricter(model: Model, octaves: float, log_odds: float) -> Model:
    """Raise each stage's threshold by so many octaves of its leniency, and each verifier's. Negative amounts ease."""

    def changed(cell: Cell) -> Cell:
        stages = (replace(s, threshold=s.threshold + round(s.leniency * octaves)) for s in cell.stages)
        return replace(cell, stages=tuple(stages), children=tuple(map(changed, cell.children)))

    verifiers = (replace(net, threshold=net.threshold + log_odds) for net in model.verifiers)
    return replace(model, cells=tuple(map(changed, model.cells)), verifiers=tuple(verifiers))


def coarser(model: Model) -> Model:
    """Search fewer levels, if there are nets to correct the size."""
    return replace(model, levels_per_octave=min(model.levels_per_octave, 2)) if model.verifiers else model


def for_many_angles(model: Model) -> Model:
    """A search at many angles tests several times as many windows for the same objects, so each must show more."""
    return stricter(model, 0.5, 0.3)


def for_speed(model: Model) -> Model:
    """The model that effort="fast" runs: larger objects only, fewer levels and doubtful windows, no second look."""
    return replace(coarser(stricter(model, 0.7, 0.4)), min_size=1.25 * model.min_size, second_look=False)


def for_recall(model: Model) -> Model:
    """The model that effort="thorough" runs: more of the doubtful windows, and one more look at those that last.

    It starts at the usual size, since smaller windows bring more false alarms than objects.
    """
    model = stricter(model, -1.0, -0.5)
    if not model.second_look or not model.verifiers:
        return model
    *early, last = model.verifiers
    first = replace(last, memory=max(last.memory, 0.45), threshold=max(last.threshold, _WORTH_THREE_LOOKS))
    return replace(model, verifiers=(*early, first, replace(last, memory=0.6)))

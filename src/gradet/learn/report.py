"""The few lines that end a training run: what was used, how well it should work, and what would help most."""

import numpy as np

from gradet.labels import Dataset
from gradet.learn.calibration import Trial
from gradet.learn.holdout import ENOUGH
from gradet.learn.plan import Plan
from gradet.model import Model

LONE_CROPS = (
    "one crop cannot teach which colours, letters and details matter, so this model also finds look-alikes. "
    "To find this very picture, use gradet.template, or `gradet detect --template`."
)


def report(model: Model, dataset: Dataset, plan: Plan, trial: Trial | None, how: str) -> str:
    """`how` names the pictures of the trial. No path is mentioned, since the report is saved with the model."""
    examples = plan.examples
    counts = np.bincount(examples.labels, minlength=len(model.classes))
    used = ", ".join(f"{count:,} {name}" for count, name in zip(counts, model.classes, strict=True))
    backgrounds = sum(not background.synthetic for background in examples.backgrounds)
    low, high = examples.sizes.min(), examples.sizes.max()
    lines = [
        f"Examples: {used}, of {low:.0f} to {high:.0f} px, from {_pictures(len(np.unique(examples.sources)))}.",
        f"Background: {_pictures(backgrounds)}, and drawn scenes.",
        f"Mirrored: {_classes(model, plan.symmetry.mirrors, plan.choices.mirror)}.",
    ]
    if plan.choices.sieve == "boosted":  # the others never turn
        lines.append(f"Turned{_how_far(plan)}: {_classes(model, plan.symmetry.rotations > 0, plan.choices.rotation)}.")
    if examples.lone_crops:
        lines.append(f"Note: {LONE_CROPS}")
    if model.keypoint_names:
        lines.append(f"Keypoints: {', '.join(model.keypoint_names)}.")
    if dataset.skipped:
        lines.append(f"Skipped: {len(dataset.skipped):,} unusable {'box' if len(dataset.skipped) == 1 else 'boxes'}.")
    recall = alarms = None
    if trial is None and plan.choices.effort == "fast":
        lines.append("Estimate: none at fast effort, without validation labels.")
    elif trial is None:
        lines.append(
            f"Estimate: none. That takes {ENOUGH} objects in six or more fully labelled pictures, "
            "and near-copies count as one picture."
        )
    else:
        precision, recall, alarms = trial.figures(model)
        lines.append(
            f"Estimate ({how}, {trial.objects:,} objects): AP {precision:.2f}. The default threshold finds "
            f"{recall:.0%}, with {alarms:.2f} false alarms a picture."
        )
    lines.append(
        f"What would help most: {_advice(model, counts, backgrounds, float(np.median(examples.sizes)), alarms)}"
    )
    return "\n".join(lines)


def _classes(model: Model, chosen: np.ndarray, asked: float | None) -> str:
    names = ", ".join(name for name, yes in zip(model.classes, chosen, strict=True) if yes)
    listed = "yes" if chosen.all() else names or "no"
    return f"{listed}, {'judging by the examples' if asked is None else 'as asked'}"


def _how_far(plan: Plan) -> str:
    most = plan.symmetry.rotations.max()
    return f" by up to {most:g}°" if 0 < most < 180 else " to any angle"


def _pictures(count: int) -> str:
    return f"{count:,} picture{'s' * (count != 1)}"


def _advice(model: Model, counts: np.ndarray, backgrounds: int, size: float, alarms: float | None) -> str:
    rarest = model.classes[counts.argmin()]
    if size < model.min_size:
        return f"closer pictures; most examples are under {model.min_size:.0f} px, the smallest size that it looks for."
    if backgrounds == 0:
        return "a few pictures of the usual scene without the object, as backgrounds."
    if counts.min() < 8:
        return f"more examples of {rarest}; ten is a good start."
    if size < 16:
        return "closer or sharper pictures; most examples are under 16 px."
    if alarms is not None and alarms > 0.3:
        return "pictures with false alarms, as backgrounds. Check too that no object was left unlabelled."
    return f"labels for the pictures that it gets wrong{f', above all of {rarest}' * (len(counts) > 1)}."

"""Fleuret and Geman's learner: ρ-decomposable arrangements of edge fragments, over a hierarchy of poses."""

from gradet.learn.graded.hierarchy import learn_graded

__all__ = ["learn_graded"]

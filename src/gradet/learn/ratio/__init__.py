"""Sinha's learner: a ratio template, found by correlating ordinal relations with the presence of the object."""

from gradet.learn.ratio.correlation import figure
from gradet.learn.ratio.learner import learn_ratio
from gradet.learn.ratio.matching import match_vectors

__all__ = ["figure", "learn_ratio", "match_vectors"]

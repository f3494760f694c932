"""The one model form that every learner writes and the engine runs, and its file."""

from gradet.model.file import read_model, write_model
from gradet.model.form import Cell, EdgePlane, Layer, Model, Plane, RatioPlane, Reference, Stage, Test, Verifier

__all__ = [
    "Cell",
    "EdgePlane",
    "Layer",
    "Model",
    "Plane",
    "RatioPlane",
    "Reference",
    "Stage",
    "Test",
    "Verifier",
    "read_model",
    "write_model",
]

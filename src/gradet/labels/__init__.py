"""Labels, as their tools write them."""

from gradet.labels.dataset import Dataset, LabelledImage
from gradet.labels.reading import LabelSource, read_labels

__all__ = ["Dataset", "LabelSource", "LabelledImage", "read_labels"]

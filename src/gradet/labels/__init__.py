"""Labels, as their tools write them."""

from gradet.labels.dataset import Dataset, LabelledImage, shared_pictures
from gradet.labels.memory import Sample
from gradet.labels.reading import LabelSource, read_labels

__all__ = ["Dataset", "LabelSource", "LabelledImage", "Sample", "read_labels", "shared_pictures"]

"""Train the bundled face model: python recipes/face.py FACES_TRAIN src/gradet/models/face.gradet

FACES_TRAIN holds crops/train.json, scenes/train.json and scenes/val.json, as docs/face-model.md describes.
"""

import argparse
from pathlib import Path

import gradet

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    labels = [args.data / "crops" / "train.json", args.data / "scenes" / "train.json"]
    faces = gradet.train(labels, validation=args.data / "scenes" / "val.json", progress=True)
    faces.save(args.output)
    print(faces.report)

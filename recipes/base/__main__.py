"""Teach the bundled base: python recipes/base CLIP_ART WORK src/gradet/models/base.safetensors

CLIP_ART is the `png` folder of the Open Clip Art Library 0.18, which Debian's openclipart-png installs in
/usr/share/openclipart. WORK keeps the drawn pictures and each finished net, so that a stopped run goes on from there.
"""

import argparse
import pickle
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import sources
from drawing import Materials, example, invent, photographed, scene
from teaching import as_examples, teach
from threadpoolctl import threadpool_limits

from gradet.files import atomic_write
from gradet.learn.base import write_base
from gradet.learn.nets.architectures import ARCHITECTURES

CLASSES, MEMBERS, SCENES = 2032, 30, 400
BUNDLED_SCENES = 24
LESSONS = {"classes": 496, "patches": 4e6}, {"classes": 1008, "patches": 6e6}, {"classes": CLASSES, "patches": 10e6}


def draw(clip_art: Path) -> tuple[list, list]:
    """Each class's members with their boxes, and the scenes."""
    rng, drawings = np.random.default_rng(0), sources.clip_art(clip_art)
    drawings = [drawings[number] for number in rng.permutation(len(drawings))]
    materials = Materials(drawings, sources.photos(sources.PHOTOS + sources.TEXTURES))
    kinds = [invent(rng, materials, number) for number in range(len(drawings))]
    scenes = [scene(rng, materials, kinds[CLASSES:]) for _ in range(SCENES)]
    members = [example(rng, kind, materials, scenes) for kind in kinds[:CLASSES] for _ in range(MEMBERS)]
    return members, [photographed(rng, picture) for picture in scenes]


def kept[Result](path: Path, make: Callable[..., Result], *arguments: object) -> Result:
    if not path.exists():
        with atomic_write(path) as temporary:
            temporary.write_bytes(pickle.dumps(make(*arguments)))
    return pickle.loads(path.read_bytes())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("clip_art", "work", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--share", type=float, default=1, help="of the training time, for a trial")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    with threadpool_limits(1, "blas"):
        members, scenes = kept(args.work / "pictures.pickle", draw, args.clip_art)
        examples, nets = as_examples(members, scenes, MEMBERS), []
        for architecture, lesson in zip(ARCHITECTURES, LESSONS, strict=True):
            patches = round(lesson["patches"] * args.share)
            path = args.work / f"net-{architecture.side}-{patches}.pickle"
            nets.append(kept(path, teach, examples, architecture, lesson["classes"], patches))
    write_base(nets, scenes[:BUNDLED_SCENES], args.output)

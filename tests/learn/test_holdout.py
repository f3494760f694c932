import numpy as np
from skimage import data

from gradet.labels import read_labels
from gradet.learn.data.examples import gather
from gradet.learn.holdout import held_out
from gradet.learn.progress import Progress


def held(clips, frames):
    """The clip of each picture, and the pictures held out. A clip's frames differ only by noise and a small shift."""
    rng, photo, samples = np.random.default_rng(0), data.gravel(), []
    for clip in range(clips):
        for frame in range(frames):
            x, y = 80 * (clip % 6) + frame % 2, 80 * (clip // 6)
            picture = (photo[y : y + 100, x : x + 100] + rng.normal(0, 3, (100, 100))).clip(0, 255).astype(np.uint8)
            picture[0, 0] = clip
            samples.append((picture, [[25, 25, 75, 75]]))
    dataset = read_labels(samples)
    pictures = held_out(dataset, gather(dataset, [], rng, Progress()), rng)
    return np.array([image.read()[0, 0] for image in dataset.images]).ravel(), pictures


def test_frames_of_one_clip_are_held_out_together():
    clips, pictures = held(clips=9, frames=4)
    assert len(pictures) == 12
    assert not set(clips[pictures]) & set(np.delete(clips, pictures))


def test_many_frames_of_few_clips_give_no_estimate():
    assert len(held(clips=2, frames=20)[1]) == 0
    assert len(held(clips=30, frames=1)[1]) == 10

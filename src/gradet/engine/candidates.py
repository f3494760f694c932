"""The columns of a candidate: the float32 row that passes from the sieve through the verifiers to suppression.

X and Y are the box's centre, in image pixels. CELL is the reporting cell's place in Model.walk. A verified
candidate has an (x, y) for each keypoint from KEYPOINTS on.
"""

X, Y, WIDTH, HEIGHT, ANGLE, LOG_ODDS, LABEL, CELL, KEYPOINTS = range(9)

"""The learners, and the examples, augmentation and calibration that they share."""

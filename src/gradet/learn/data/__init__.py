"""What every learner trains on: examples, their augmentation and rendering, and mined background."""

"""The close check of a template's candidates: each is aligned with the reference picture, and compared to it."""

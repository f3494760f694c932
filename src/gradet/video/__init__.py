"""Reading and writing videos, and following objects through them."""

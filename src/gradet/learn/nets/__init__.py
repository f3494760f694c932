"""The small convolutional nets: their designs, their passes, their optimiser, and what the base sees in a box."""

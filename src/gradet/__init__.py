"""Find faces, or any fairly rigid object taught from about ten examples, on a CPU."""

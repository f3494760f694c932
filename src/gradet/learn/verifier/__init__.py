"""The small nets that score and correct what a sieve proposes."""

"""`gradet studio`: a page, served from this machine, on which to label, teach and check."""

"""Whole jobs on files, each a library function with a thin command on top."""

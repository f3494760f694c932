"""The plumbing of a job on many files: inputs, executors, the journal, the manifest and writers."""

from gradet.tasks.batch.inputs import Input, Inputs
from gradet.tasks.batch.runner import Outcome, run_batch

__all__ = ["Input", "Inputs", "Outcome", "run_batch"]

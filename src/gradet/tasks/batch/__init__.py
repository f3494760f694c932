"""The plumbing of a job on many files: inputs, executors, the journal, the manifest and writers."""

from gradet.tasks.batch.runner import run_batch

__all__ = ["run_batch"]

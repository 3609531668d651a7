"""Reflection's jobs, one in each file, declared as its `JOB` (see `job_spec.py`)."""

"""The job queue, child processes and the clock."""

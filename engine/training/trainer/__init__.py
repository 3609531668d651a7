"""The trainer's child process, where torch is."""

"""Agents, people, threads, messages and the outbox."""

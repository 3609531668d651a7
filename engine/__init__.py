"""Agents, memory and models. Each folder imports only those below it."""

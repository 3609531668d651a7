"""The OpenAI-compatible API, with /health and /metrics."""

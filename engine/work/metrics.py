"""The Prometheus metrics. No label holds a person, a channel or any text."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = 0.1, 0.25, 0.5, 1, 2, 5, 10, 20, 40, 80, 160, 320


class Metrics:
    """The counters, gauges and histograms of one running Coterie, in a registry of their own."""

    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.messages = Counter("coterie_messages", "Messages and typed commands taken in.", ["gateway"], registry=own)
        self.set_aside = Counter("coterie_messages_set_aside", "Messages that crashed their handler.", registry=own)
        self.failures = Counter("coterie_replies_failed", "Turns that ended in a notice.", registry=own)
        self.replies = Histogram(
            "coterie_reply_seconds", "From a request to its finished reply.", ["model"], buckets=_SECONDS, registry=own
        )
        self.tokens = Counter(
            "coterie_tokens",
            "By kind: prompt, those of them that were cached, and written.",
            ["model", "kind"],
            registry=own,
        )
        self.jobs = Gauge("coterie_jobs", "Jobs that wait or run, or are set aside.", ["kind", "state"], registry=own)
        self.waiting = Gauge("coterie_model_queue", "Replies at a model, or waiting for it.", ["model"], registry=own)
        self.backlog = Gauge("coterie_backlog", "Memories yet to embed, index or reflect on.", ["step"], registry=own)

"""The record: connections, transactions and migrations."""

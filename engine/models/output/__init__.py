"""Splitting what a model writes into its reasoning and its answer."""

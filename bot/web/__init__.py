"""The dashboard: pages in a browser, over the services of the engine."""

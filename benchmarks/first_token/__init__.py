"""The wait for the first word and the speed of writing, beside the release, llama-server and Ollama."""

"""The wait for the first word, beside Ollama, llama-server and plain llama-cpp-python."""

"""The llama.cpp back end."""

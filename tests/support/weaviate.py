"""A real Weaviate server, if the environment names one."""

import json
import os
import subprocess

import pytest


def memory_settings():
    if not (url := os.environ.get("COTERIE_TEST_WEAVIATE")):
        pytest.skip("COTERIE_TEST_WEAVIATE names no Weaviate server")
    key = {"weaviate_api_key_env": "COTERIE_TEST_WEAVIATE_KEY"} if os.environ.get("COTERIE_TEST_WEAVIATE_KEY") else {}
    return {"weaviate": url} | key


def with_memory(config, settings):
    lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
    return config.replace("[memory]\n", f"[memory]\n{lines}")


def control(verb):
    """A function that stops or starts the server."""
    if not (command := os.environ.get(f"COTERIE_TEST_WEAVIATE_{verb}")):
        pytest.skip(f"COTERIE_TEST_WEAVIATE_{verb} holds no command")
    return lambda: subprocess.run(command, shell=True, check=True)

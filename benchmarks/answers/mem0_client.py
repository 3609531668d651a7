"""Runs in Mem0's own environment. Reads conversations and queries as JSON, and prints the memories found for each."""

import json
import os
import sys
import tempfile
from importlib import import_module
from importlib.metadata import version


def main() -> None:
    task = json.load(sys.stdin)
    server = {"model": "coterie", "api_key": "none", "openai_base_url": task["url"]}
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=folder)  # both are read when it is imported
        vectors = {"path": f"{folder}/vectors", "embedding_model_dims": task["dimensions"]}
        memory = import_module("mem0").Memory.from_config(
            {
                "llm": {"provider": "openai", "config": server},
                "embedder": {"provider": "openai", "config": server},
                "vector_store": {"provider": "qdrant", "config": vectors},
                "history_db_path": f"{folder}/history.db",
            }
        )
        memory.llm.client = memory.llm.client.with_options(timeout=None)  # a CPU needs more than its ten minutes
        for lines in task["batches"]:
            memory.add([{"role": "user", "content": line} for line in lines], user_id="group")
        found = [memory.search(query, filters={"user_id": "group"}, top_k=task["top_k"]) for query in task["queries"]]
    memories = [[result["memory"] for result in one["results"]] for one in found]
    print(json.dumps({"version": version("mem0ai"), "memories": memories}))


if __name__ == "__main__":
    main()

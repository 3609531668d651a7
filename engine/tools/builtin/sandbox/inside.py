"""The program that bubblewrap starts. It is passed as text, and may import nothing of Coterie's."""

import base64
import json
import os
import resource
import sys
import traceback
from pathlib import Path
from typing import Any


def main() -> None:
    """Run the code in the JSON on standard input, and write its output, value, error and files as JSON."""
    order = json.load(sys.stdin)
    answer = os.fdopen(os.dup(1), "w")
    printed = os.open("/tmp/.printed", os.O_RDWR | os.O_CREAT | os.O_APPEND)
    os.dup2(printed, 1)
    os.dup2(printed, 2)
    for name, most in order["limits"].items():
        resource.setrlimit(getattr(resource, name), (most, most))
    os.nice(10)
    given, error, own_pid = set(os.listdir(".")), "", os.getpid()
    names: dict[str, Any] = {"__name__": "__main__"}
    try:
        exec(order["code"], names)
        plots = sys.modules.get("matplotlib.pyplot")
        if plots and not any(name.endswith((".png", ".jpg", ".svg", ".pdf")) for name in {*os.listdir(".")} - given):
            for number in plots.get_fignums()[: order["files"]]:
                plots.figure(number).savefig(f"plot{number}.png")
    except BaseException as failure:
        if not isinstance(failure, SystemExit) or failure.code:
            error = traceback.format_exception_only(type(failure), failure)[-1].strip()
    if os.getpid() != own_pid:
        os._exit(0)
    for stream in (sys.__stdout__, sys.__stderr__):
        try:
            if stream:
                stream.flush()
        except OSError:
            error = error or "It printed too much."
    files, left_out, room = dict[str, str](), [], order["file_bytes"]
    for path in sorted(path for path in Path().iterdir() if path.name not in given and path.is_file()):
        if len(files) < order["files"] and 0 < path.stat().st_size <= room:
            files[path.name], room = base64.b64encode(path.read_bytes()).decode(), room - path.stat().st_size
        else:
            left_out.append(path.name)
    output = os.pread(printed, order["output_bytes"], 0).decode(errors="replace")
    output += f"\nNot posted, being empty, too large or too many: {', '.join(left_out)[:200]}" * bool(left_out)
    value = names.get("_value")
    try:
        value = json.loads(json.dumps(value))
    except (TypeError, ValueError, RecursionError):
        value = None if "matplotlib" in repr(value) else str(value)
    json.dump({"output": output, "value": value, "error": error, "files": files}, answer)
    answer.flush()
    os._exit(0)  # exit even if the code left threads running


if __name__ == "__main__":
    main()

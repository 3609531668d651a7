"""The default sandbox: Monty, an interpreter for a part of Python that has no files, network or processes."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from config.errors import CoterieError
from config.tools import ToolSettings
from engine.tools.builtin.sandbox.running import OUTPUT_BYTES, RunResult

Function = Callable[..., Awaitable[Any]]
"""A function that sandboxed code can call. It raises `CoterieError` to fail."""


async def run_small(code: str, settings: ToolSettings, functions: Mapping[str, Function]) -> RunResult:
    """Run code in Monty. The code calls `functions` as ordinary functions, with no await."""
    import pydantic_monty as monty

    printed, seconds = monty.CollectString(OUTPUT_BYTES), settings.code_seconds
    limits = monty.ResourceLimits(
        max_feed_duration_secs=seconds, max_memory=settings.code_memory_mb * 10**6, max_total_sleep_secs=seconds
    )
    try:
        async with monty.AsyncMonty(request_timeout=seconds + 5) as pool, pool.checkout(limits=limits) as session:
            step = await session.feed_start(code, print_callback=printed, external_lookup=dict(functions))
            while not isinstance(step, monty.MontyComplete):
                if isinstance(step, monty.AsyncFunctionSnapshot) and (own := functions.get(str(step.function_name))):
                    try:
                        answer: monty.ExternalResult = {"return_value": await own(*step.args, **step.kwargs)}
                    except CoterieError as error:
                        answer = {"exception": RuntimeError(str(error))}
                    step = await step.resume(answer)
                else:
                    step = await step.resume_auto()
        return RunResult(printed.output, step.output)
    except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
        return RunResult(printed.output, error=error.display("type-msg"))
    except monty.MontyError:
        return RunResult(printed.output, error="It passed its time or memory limit, and was stopped.")

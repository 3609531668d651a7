"""What every `coterie run` loads by its first reply. The process that `launch` forks from imports this."""

import gc
from importlib import import_module

from engine.language.identify import language_of
from engine.reflection.job_spec import declared_jobs

for name in (
    "apscheduler.schedulers.asyncio", "bot.cli.control", "bot.cli.main", "bot.cli.setup.writing", "bot.cli.startup",
    "bot.cli.subcommands", "bot.discord.service", "bot.matrix.service", "engine.models.remote.backend", "httpcore2",
    "openai.resources.chat", "pytest",
):  # fmt: skip
    import_module(name)
declared_jobs()
language_of(["This loads the model that tells languages apart."])
gc.freeze()  # or each fork would copy every page, as it walked through them

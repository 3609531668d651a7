"""Build the training services and register their jobs."""

from collections.abc import Mapping
from dataclasses import dataclass

from config.schema import Settings
from engine.chat.agents import Roster
from engine.chat.gateway import Gateway
from engine.chat.outbox import Outbox
from engine.chat.policies import barred_from_training
from engine.documents.upload_jobs import UploadJobs
from engine.memory.forgetting.forget import Forgetting
from engine.models.usage import Meter
from engine.training.adapters import AdapterSelector
from engine.training.nightly import NIGHTLY, Nightly
from engine.training.planning import Planner
from engine.training.runner import Runner
from engine.training.sources import SourceCollector
from engine.work.clock import Clock
from engine.work.jobs import Handler, Job


@dataclass(frozen=True)
class TrainingServices:
    """The training services that the rest of the engine uses."""

    adapters: AdapterSelector
    planner: Planner
    runner: Runner
    nightly: Nightly


def open_training(
    settings: Settings,
    roster: Roster,
    outbox: Outbox,
    clock: Clock,
    meter: Meter,
    upload_jobs: UploadJobs,
    forgetting: Forgetting,
    gateways: Mapping[str, Gateway],
) -> TrainingServices:
    """Build the training services and register their jobs."""
    files, adapters = upload_jobs.files, AdapterSelector(upload_jobs.files.db, settings.models, upload_jobs.files.home)
    collector = SourceCollector(files.db, files, lambda: barred_from_training(settings))
    planner = Planner(settings, files.db, outbox, clock, meter, files.jobs, roster, collector, adapters, forgetting)
    runner, nightly = Runner(planner, gateways), Nightly(planner, gateways)

    async def is_serving(job: Job) -> bool:
        return runner.is_serving

    files.jobs.register(NIGHTLY, Handler(nightly.run, is_serving))
    return TrainingServices(adapters, planner, runner, nightly)

"""Training's services, put together, with their jobs registered."""

from collections.abc import Mapping
from dataclasses import dataclass

from config.schema import Settings
from engine.chat.agents import Roster
from engine.chat.gateway import Gateway
from engine.chat.policies import barred_from_training
from engine.documents.upload_jobs import UploadJobs
from engine.memory.forgetting.forget import Forgetting
from engine.models.usage import Meter
from engine.training.adapters import AdapterSelector
from engine.training.nightly import NIGHTLY, Nightly
from engine.training.planning import Planner
from engine.training.runner import Runner
from engine.training.sources import SourceCollector
from engine.work.jobs import Handler, Job


@dataclass(frozen=True)
class TrainingServices:
    adapters: AdapterSelector
    planner: Planner
    runner: Runner
    nightly: Nightly


def open_training(
    settings: Settings,
    roster: Roster,
    meter: Meter,
    upload_jobs: UploadJobs,
    forgetting: Forgetting,
    gateways: Mapping[str, Gateway],
) -> TrainingServices:
    files, adapters = upload_jobs.files, AdapterSelector(meter.db, settings.models, upload_jobs.files.home)
    gathering = SourceCollector(meter.db, files, barred_from_training(settings))
    planner = Planner(settings, meter, files.jobs, roster, gathering, adapters, forgetting)
    runner, nightly = Runner(planner, gateways), Nightly(planner, gateways)

    async def is_serving(job: Job) -> bool:
        return runner.is_serving

    files.jobs.register(NIGHTLY, Handler(nightly.run, is_serving))
    return TrainingServices(adapters, planner, runner, nightly)

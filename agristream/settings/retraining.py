"""When the scheduler retrains."""

from datetime import UTC, datetime
from typing import Annotated

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BaseModel, Field


def _cron(given: str) -> str:
    if given.lower() == "off":
        return "off"
    try:
        next(CronSim(given, datetime.now(UTC)))
    except CronSimError, StopIteration:
        raise ValueError("give a cron expression such as `0 3 * * *`, or `off`") from None
    return given


Schedule = Annotated[str, AfterValidator(_cron)]


class RetrainingSettings(BaseModel):
    schedule: Schedule = "0 3 * * *"  # in UTC, for each model that has none of its own
    schedule_recommender: Schedule | None = None
    schedule_questions: Schedule | None = None
    schedule_crop: Schedule | None = None
    schedule_height: Schedule | None = None
    retrain_growth: float = Field(default=0.2, gt=0)  # of the data, that sets off a training

    def schedule_of(self, name: str) -> str:
        return getattr(self, f"schedule_{name}") or self.schedule

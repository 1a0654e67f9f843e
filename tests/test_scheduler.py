"""When the scheduler trains, and what becomes of its jobs."""

import os
import signal
from datetime import timedelta

import psutil
import pytest

from store import extents, registry, runs
from store.database import connect, lock, now
from streams import quality, switching
from streams.scheduler.triggers import Plan, look
from tests import versions
from tests.harness import click, eventually, item
from tests.versions import soils

ROTATED = {"rice": "wheat", "wheat": "maize", "maize": "rice"}


def shifted(crop):
    return ROTATED.get(crop, crop)


def cause(store, name="crop", later=timedelta(), cron="0 0 29 2 *"):
    moment = now(store.connection)
    return look(store.connection, Plan(name, cron, 0.2), moment + later, moment).cause


def ran(store, outcome, name="crop", why="growth"):
    extent = None if outcome == "failed" else extents.measure(store.connection, name)
    runs.end(
        store.connection, runs.start(store.connection, name, "default", why), outcome, "", extent
    )


def outcomes(store):
    return [(run.cause, run.outcome) for run in runs.recent(store.connection)[::-1]]


def test_a_first_model_is_tried_as_the_data_grows_and_later_ones_on_a_fifth_more(store):
    readings = soils(0, 1_300)
    for count, expected, outcome in [
        (29, None, None),
        (30, "first", "skipped"),
        (35, None, None),
        (36, "first", "refused"),
        (135, None, None),
        (1_000, "growth", "promoted"),
        (1_199, None, None),
        (1_200, "growth", None),
    ]:
        store.replay(readings[:count])
        assert (count, cause(store)) == (count, expected)
        if outcome:
            ran(store, outcome)
    assert cause(store, "height") is None


def test_clicks_that_came_before_their_items_get_another_try(store):
    store.replay([click(f"u{n}", f"i{n % 5}", n) for n in range(50)])
    ran(store, "skipped", "recommender")
    assert cause(store, "recommender") is None
    store.replay([item("i0")])
    assert cause(store, "recommender") == "first"
    ran(store, "promoted", "recommender")
    store.replay([item("i1")])
    assert cause(store, "recommender") == "growth"


def test_drift_brings_a_training_forward_and_sound_outcomes_do_not(store):
    store.replay(soils(0, 2_000))
    ran(store, "promoted")
    switching.promote(store.connection, versions.add(store.connection, "crop", loss=0.5))
    store.replay(soils(1, 150))
    assert cause(store) is None
    store.replay(soils(2, 150, shifted))
    assert cause(store) == "drift"


def test_failures_are_retried_ever_more_slowly(store):
    store.replay(soils(0, 100))
    for pause in (10, 40, 160):
        ran(store, "failed")
        assert cause(store, later=timedelta(seconds=pause - 5)) is None
        assert cause(store, later=timedelta(seconds=pause + 1)) == "first"


def test_a_missed_time_of_the_schedule_is_made_up_once_and_skipped_without_news(store, command):
    store.replay(soils(0, 100))
    ran(store, "refused")
    store.connection.execute("UPDATE runs SET started = started - interval '3 years'")
    command.env |= {"AGRISTREAM_SCHEDULE": "off", "AGRISTREAM_SCHEDULE_CROP": "0 0 1 1 *"}
    said = command("scheduler", "--once").stderr
    assert "crop skipped: nothing new has arrived" in said
    assert "height is left alone" in said
    assert "crop is not due: 0 new labels, where 100" in command("scheduler", "--once").stderr
    assert outcomes(store) == [("growth", "refused"), ("schedule", "skipped")]
    assert "nothing new" in command("models", "runs", "crop").stdout
    command.env["AGRISTREAM_SCHEDULE_CROP"] = "daily"
    assert "SCHEDULE_CROP: give a cron" in command("scheduler", status=1).stderr


def test_two_schedulers_make_the_first_model_once_and_follow_a_shift(store, command):
    (command.folder / "models.py").write_text("raise SystemExit('someone else\\'s')")
    schedulers = [command.start("scheduler") for _ in range(2)]
    store.replay(soils(0, 400))
    eventually(lambda: registry.live_version(store.connection, "crop"), 240)
    store.replay(soils(1, 1_200, shifted))
    eventually(lambda: registry.live_version(store.connection, "crop") != "crop-1", 240)
    store.replay(soils(2, 200, shifted))
    assert [command.stop(each) for each in schedulers] == [0, 0]
    assert outcomes(store) == [("first", "promoted"), ("growth", "promoted")]
    before, after = quality.report(store.connection).readings
    assert (before.rows, after.rows) == (1_200, 200)
    assert after.loss.high < before.loss.low / 2


def job_of(scheduler):
    return eventually(lambda: psutil.Process(scheduler.pid).children())[0]


def test_a_job_killed_in_training_or_in_publication_leaves_the_old_model(store, command, url):
    db = store.connection
    switching.promote(db, old := versions.add(db, "crop"))
    store.replay(soils(1, 400, shifted))
    answers = store.export("scores")

    scheduler = command.start("scheduler", "crop")
    eventually(lambda: outcomes(store) == [("first", "running")], 120)
    job = job_of(scheduler)
    assert job.nice() == min(19, os.nice(0) + 10)
    assert os.getsid(job.pid) == job.pid  # or its autogroup's niceness would be the scheduler's too
    job.kill()
    eventually(lambda: outcomes(store) == [("first", "failed")])

    # The next try is held up in the middle of the switch, where its scheduler is killed.
    with connect(url) as blocker, blocker.transaction():
        blocker.execute("LOCK backlog IN SHARE MODE")
        waiting = "SELECT 1 FROM pg_locks WHERE relation = 'backlog'::regclass AND NOT granted"
        eventually(lambda: store.rows(waiting), 240)
        job = job_of(scheduler)
        os.kill(scheduler.pid, signal.SIGKILL)
        eventually(lambda: not job.is_running() or job.status() == psutil.STATUS_ZOMBIE)
    with db.transaction():
        lock(db, "scores")  # until the job's transaction has ended
    assert (registry.live_version(db, "crop"), store.export("scores")) == (old, answers)
    assert "its last training failed" in command("scheduler", "crop", "--once").stderr
    assert outcomes(store) == [("first", "failed")] * 2


def test_a_scheduler_that_is_stopped_ends_its_job_and_closes_the_run(store, command):
    store.replay(soils(0, 400))
    scheduler = command.start("scheduler", "crop")
    eventually(lambda: outcomes(store) == [("first", "running")], 120)
    job = job_of(scheduler)
    assert (command.stop(scheduler), job.is_running()) == (0, False)
    assert outcomes(store) == [("first", "failed")]


@pytest.mark.parametrize("role", ["scheduler", "train"])
def test_asking_for_a_gpu_where_there_is_none_is_a_clear_error(command, role):
    command.env |= {"AGRISTREAM_DEVICE": "cuda", "CUDA_VISIBLE_DEVICES": ""}
    assert "PyTorch sees no GPU" in command(role, status=1).stderr

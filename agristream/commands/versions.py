"""Listing the models, their runs and their live quality, and choosing which serves."""

from collections.abc import Callable

import msgspec
from rich.table import Table

from agristream.commands.models import figures
from agristream.services import database
from agristream.settings import read_settings
from agristream.terminal import plain, progress, say, screen, write_lines
from store import registry, runs
from store.database import Connection
from store.switches import Serving
from streams import quality, switching
from streams.quality import ClickThrough, Estimate


def show(as_json: bool) -> None:
    with database(read_settings()) as connection:
        versions = registry.versions(connection)
    if as_json:
        write_lines(map(msgspec.json.encode, versions))
    elif not versions:
        say("No model has been trained: run `agristream train`")
    else:
        table = _table("Version", "Variant", "Serves", "Gate", "Trained (UTC)", "Figures")
        for each in versions:
            serves = "live, pinned" if each.pinned else "live" if each.live else ""
            table.add_row(
                *(each.version, each.variant),
                f"{each.trial_share:.0%} of users" if each.trial_share else serves,
                "passed" if each.report.passed else "refused",
                f"{each.trained_at:%Y-%m-%d %H:%M}",
                figures(each.report),
            )
        screen.print(table)


def show_runs(name: str | None, limit: int, as_json: bool) -> None:
    with database(read_settings()) as connection:
        found = runs.recent(connection, name, limit)[::-1]
    if as_json:
        write_lines(map(msgspec.json.encode, found))
    elif not found:
        say("No training has been run")
    else:
        table = _table("Model", "Started (UTC)", "Seconds", "Cause", "Outcome", "Why")
        for run in found:
            seconds = f"{(run.ended - run.started).total_seconds():.0f}" if run.ended else ""
            about = f"{run.started:%Y-%m-%d %H:%M}", seconds, run.cause, run.outcome
            table.add_row(run.version or run.name, *about, plain(run.detail))
        screen.print(table)


def show_quality(days: float, as_json: bool) -> None:
    with database(read_settings()) as connection:
        found = quality.report(connection, days)
    if as_json:
        return write_lines([msgspec.json.encode(found)])
    if found.readings:
        table = _table(
            "Version", "Readings", "Measure", "Live (95% interval)", "At the gate", "Hits"
        )
        for each in found.readings:
            losses = _interval(each.loss, ".3f"), f"{each.gate_loss:.3f}", f"{each.hit_rate:.1%}"
            table.add_row(each.version, f"{each.rows:,}", each.loss_name, *losses)
        screen.print("Outcomes that came while a version was live", table)
    if found.click_through:
        screen.print(f"\nClick-through in the last {days:g} days", _rates(*found.click_through))
    if split := found.split:
        end = f"until {split.until:%Y-%m-%d %H:%M}" if split.until else "and still running"
        screen.print(f"\nA/B split from {split.since:%Y-%m-%d %H:%M} {end} (UTC)")
        screen.print(_rates(split.control, split.trial))
        gain = split.difference
        ahead = split.trial if gain.low > 0 else split.control if gain.high < 0 else None
        verdict = f"{ahead.version} is ahead" if ahead else "neither is clearly ahead"
        screen.print(f"Difference {_interval(gain, '+.2%')}: {verdict}")
    if drifted := [name for name, drift in found.drift.items() if drift > 1]:
        screen.print(f"\nDrifted: {', '.join(drifted)}")
    if not (found.readings or found.click_through or split):
        say("No outcome has come for a live model, and no click lately")
    return None


def _rates(*counted: ClickThrough) -> Table:
    table = _table("Version", "Users", "Clicks", "From its lists", "Share (95% interval)")
    for each in counted:
        counts = (f"{count:,}" for count in (each.users, each.clicks, each.followed))
        table.add_row(each.version, *counts, _interval(each.rate, ".2%"))
    return table


def _interval(found: Estimate, form: str) -> str:
    return f"{found.value:{form}} ({found.low:{form}} to {found.high:{form}})"


def _table(*titles: str) -> Table:
    table = Table(*titles, box=None)
    table.columns[0].no_wrap = True
    return table


def change(how: Callable[[Connection, str], Serving], name: str) -> None:
    """`how` gets the device too."""
    settings = read_settings()
    with database(settings) as connection, progress("Switching"):
        now = how(connection, settings.device)
    state = f"{now.version or 'The fallback'} is live"
    if now.trial:
        state += f", and {now.trial} serves {now.share:.0%} of the users"
    if now.pinned:
        state += (
            f"; it is pinned, so no training replaces it until `agristream models unpin {name}`"
        )
    say(state)


def drop(versions: list[str]) -> None:
    with database(read_settings()) as connection, connection.transaction():
        for version in dict.fromkeys(versions):
            switching.drop(connection, version)
    say(f"Dropped {', '.join(dict.fromkeys(versions))}")

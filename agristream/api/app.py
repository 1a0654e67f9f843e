"""The routes, by the key that each needs."""

from functools import cache

import msgspec
from litestar import Litestar, Response, Router, get
from litestar.datastructures import State

from agristream.api import openapi
from agristream.api.access import ROLES
from agristream.api.backend import Backend
from agristream.api.calls import MAX_BODY_BYTES, Call, needs
from agristream.api.errors import PRIVATE, respond
from agristream.api.routes import (
    events,
    lists,
    models,
    operations,
    questions,
    scores,
    tables,
    users,
)
from agristream.console import console
from schemas.bodies import Role

_OPEN = [operations.live, operations.ready]
_KEYED = {
    "write": [events.post_events, events.erase_user],
    "read": [
        *(lists.recommend, lists.similar_items, lists.trending_items, lists.get_items),
        *(users.user_sequence, users.user_clicks),
        *(models.list_models, models.training_runs, models.live_quality),
        *(questions.look_up_question, questions.question_match, questions.review_queue),
        *(scores.score_readings, scores.score_pairs, tables.score_table, scores.stored_score),
        *(scores.list_plots, scores.plot_trees, operations.overview, operations.key_role),
    ],
    "admin": [
        *(users.active_users, operations.dead_letters),
        *(models.promote, models.roll_back, models.pin, models.split, models.stop_split),
    ],
}


def _routers() -> list[Router]:
    keyed = (
        Router("/v1", route_handlers=_KEYED[role], guards=[needs(role)], tags=[role])
        for role in ROLES
    )
    return [Router("/v1", route_handlers=_OPEN, tags=[openapi.NO_KEY]), *keyed]


@cache
def _document() -> bytes:
    return msgspec.json.encode(openapi.document(_routers()))


@get("/v1/openapi.json", guards=[needs(*ROLES)], sync_to_thread=True)
def document() -> Response[bytes]:
    return Response(_document(), media_type="application/json")


def create_app(backend: Backend, keys: dict[Role, str]) -> Litestar:
    return Litestar(
        [*_routers(), document, console],
        state=State({"backend": backend, "keys": keys}),
        request_class=Call,
        response_headers=PRIVATE,
        request_max_body_size=MAX_BODY_BYTES,
        exception_handlers={Exception: respond},
        openapi_config=None,  # its pages have no guard, and load scripts from elsewhere
        logging_config=None,
        debug=False,
        pdb_on_exception=False,
    )

"""Every route of the API. The router and the OpenAPI document are both made from this table."""

from pev.evidence import Bundle, Check, Item, Review, Run
from pev.server import _auth, _evidence, _health, _runs
from pev.server._bodies import Reason, Resolution, SignIn
from pev.server._filters import BundleFilters, RunFilters
from pev.server._replies import (
    BundleChanged,
    Done,
    Health,
    Identity,
    Listing,
    OneBundle,
    OneRun,
    RunChanged,
)
from pev.server._route import Route

_RUNS = "/admin/harness/pev/runs"
_RUN = _RUNS + "/{id}"
_BUNDLES = "/admin/harness/evidence"
_BUNDLE = _BUNDLES + "/{id}"

ROUTES = (
    Route("GET", "/health", None, _health.health, Health),
    Route("GET", "/health/live", None, _health.live, Health),
    Route("GET", "/health/ready", None, _health.ready, Health),
    Route("POST", "/auth/session", None, _auth.sign_in, Identity, body=SignIn),
    Route("GET", "/auth/session", "viewer", _auth.read_session, Identity),
    Route("DELETE", "/auth/session", "viewer", _auth.sign_out, Done),
    Route("GET", _RUNS, "viewer", _runs.list_runs, Listing[Run], filters=RunFilters),
    Route("GET", _RUN, "viewer", _runs.read_run, OneRun),
    Route("POST", f"{_RUN}/approve", "operator", _runs.approve, RunChanged, body=Reason),
    Route("POST", f"{_RUN}/reject", "operator", _runs.reject, RunChanged, body=Reason),
    Route("POST", f"{_RUN}/cancel", "operator", _runs.cancel, RunChanged, body=Reason),
    Route("POST", f"{_RUN}/verify", "operator", _runs.verify, RunChanged),
    Route("POST", f"{_RUN}/resolve", "operator", _runs.resolve, RunChanged, body=Resolution),
    Route(
        "GET", _BUNDLES, "viewer", _evidence.list_bundles, Listing[Bundle], filters=BundleFilters
    ),
    Route(
        "POST",
        _BUNDLES,
        "operator",
        _evidence.create_bundle,
        BundleChanged,
        body=Bundle,
        status=201,
    ),
    Route("GET", _BUNDLE, "viewer", _evidence.read_bundle, OneBundle),
    Route("POST", f"{_BUNDLE}/items", "operator", _evidence.add_item, BundleChanged, body=Item),
    Route("POST", f"{_BUNDLE}/checks", "operator", _evidence.add_check, BundleChanged, body=Check),
    Route(
        "POST", f"{_BUNDLE}/reviews", "operator", _evidence.add_review, BundleChanged, body=Review
    ),
)

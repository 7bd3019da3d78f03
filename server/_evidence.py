"""Handlers for evidence bundles."""

from aiohttp import web
from msgspec.structs import replace

from pev.evidence import Assumption, Bundle, Check, Item, Review, RiskNote, UntestedArea
from pev.server._bodies import ConfidenceChange
from pev.server._replies import BundleChanged, Listing, OneBundle
from pev.server._route import Ask


async def list_bundles(ask: Ask[None]) -> Listing[Bundle]:
    """List bundles."""
    return Listing.of(await ask.harness.bundles(**ask.filters))


async def read_bundle(ask: Ask[None]) -> OneBundle:
    """Read a bundle."""
    return OneBundle(bundle=await ask.harness.bundle(ask.id))


async def create_bundle(ask: Ask[Bundle]) -> BundleChanged:
    """Store a bundle that belongs to no run."""
    reviews = [_signed(review, ask.by) for review in ask.body.human_reviews]
    bundle = await ask.harness.create_bundle(replace(ask.body, human_reviews=reviews), by=ask.by)
    return BundleChanged(bundle=bundle, message="Bundle created.").with_warnings(
        _doubts(bundle.checks)
    )


async def add_item(ask: Ask[Item]) -> BundleChanged:
    """Append an item to a bundle."""
    bundle = await ask.harness.add_evidence(ask.id, ask.body, by=ask.by)
    return BundleChanged(bundle=bundle, message="Item added.")


async def add_check(ask: Ask[Check]) -> BundleChanged:
    """Append a check's result to a bundle. Its command is recorded, and never run."""
    bundle = await ask.harness.add_evidence(ask.id, ask.body, by=ask.by)
    return BundleChanged(bundle=bundle, message="Check added.").with_warnings(
        _doubts(bundle.checks[-1:])
    )


async def add_review(ask: Ask[Review]) -> BundleChanged:
    """Append a review to a bundle, under the credential's name."""
    bundle = await ask.harness.add_evidence(ask.id, _signed(ask.body, ask.by), by=ask.by)
    return BundleChanged(bundle=bundle, message="Review added.")


async def add_risk(ask: Ask[RiskNote]) -> BundleChanged:
    """Append a risk to a bundle. One that is accepted is so under the credential's name."""
    risk = replace(ask.body, accepted_by=ask.by if ask.body.accepted else None)
    bundle = await ask.harness.add_evidence(ask.id, risk, by=ask.by)
    return BundleChanged(bundle=bundle, message="Risk added.")


async def add_assumption(ask: Ask[Assumption]) -> BundleChanged:
    """Append an assumption to a bundle."""
    bundle = await ask.harness.add_evidence(ask.id, ask.body, by=ask.by)
    return BundleChanged(bundle=bundle, message="Assumption added.")


async def add_untested_area(ask: Ask[UntestedArea]) -> BundleChanged:
    """Append an untested area to a bundle."""
    bundle = await ask.harness.add_evidence(ask.id, ask.body, by=ask.by)
    return BundleChanged(bundle=bundle, message="Untested area added.")


async def set_confidence(ask: Ask[ConfidenceChange]) -> BundleChanged:
    """Rate a bundle that belongs to no run."""
    bundle = await ask.harness.set_bundle_confidence(ask.id, ask.body.confidence, by=ask.by)
    return BundleChanged(bundle=bundle, message=f"Its confidence is now {bundle.confidence}.")


async def read_bundle_receipt(ask: Ask[None]) -> web.Response:
    """Issue the signed file for a bundle. For a run's bundle, that is the run's receipt."""
    bundle = await ask.harness.bundle(ask.id)
    return web.json_response(body=await ask.harness.receipt(bundle.id))


def _doubts(checks: list[Check]) -> list[str]:
    return [check.doubt for check in checks if check.doubt]


def _signed(review: Review, name: str) -> Review:
    differs = review.reviewer and review.reviewer != name
    claim = review.reviewer if differs else review.claimed_reviewer
    return replace(review, reviewer=name, claimed_reviewer=claim)

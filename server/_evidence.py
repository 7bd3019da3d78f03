"""Handlers for evidence bundles."""

from msgspec.structs import replace

from pev.evidence import Bundle, Check, Item, Review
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
    return BundleChanged(bundle=bundle, message="Bundle created.")


async def add_item(ask: Ask[Item]) -> BundleChanged:
    """Append an item to a bundle."""
    bundle = await ask.harness.add_evidence(ask.id, ask.body, by=ask.by)
    return BundleChanged(bundle=bundle, message="Item added.")


async def add_check(ask: Ask[Check]) -> BundleChanged:
    """Append a check's result to a bundle. Its command is recorded, and never run."""
    bundle = await ask.harness.add_evidence(ask.id, ask.body, by=ask.by)
    return BundleChanged(bundle=bundle, message="Check added.")


async def add_review(ask: Ask[Review]) -> BundleChanged:
    """Append a review to a bundle, under the credential's name."""
    bundle = await ask.harness.add_evidence(ask.id, _signed(ask.body, ask.by), by=ask.by)
    return BundleChanged(bundle=bundle, message="Review added.")


def _signed(review: Review, name: str) -> Review:
    differs = review.reviewer and review.reviewer != name
    claim = review.reviewer if differs else review.claimed_reviewer
    return replace(review, reviewer=name, claimed_reviewer=claim)

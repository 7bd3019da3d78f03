"""The limits on signing in."""

SIGN_IN_FAILURES = 10
SIGN_IN_SECONDS = 60
"""After so many wrong tokens from one address in this time, further wrong ones get 429."""

SIGN_IN_ADDRESSES = 10_000
"""The addresses whose wrong tokens are counted. The one that was seen longest ago is forgotten."""

"""The admin server: an HTTP API and a web console over one harness."""

from pev.server._app import create_app, serve

__all__ = ["create_app", "serve"]

import os
import sys

from pev.cli.hook_event import answer_event, event_options


def main() -> None:
    """Run `pev`. A hook event skips click, since one comes twice for each tool call."""
    if options := event_options(sys.argv[1:]):
        # The answer is flushed and the store closed, so Claude Code need not wait for clean-up.
        os._exit(answer_event(*options))
    from pev.cli import main

    main(prog_name="pev")


if __name__ == "__main__":
    main()

"""`python -m tests.console.screenshot` makes docs/images/console.png.

Given a folder, it instead saves every page there, at desktop and phone width, light and dark.
"""

import asyncio
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import pev
from tests.console.scene import scene
from tests.console.support import DESKTOP, PHONE, chromium, visit
from tests.server.support import serving
from tests.support import ROOT


async def every_page(page, pages, folder):
    for size, viewport in {"desktop": DESKTOP, "phone": PHONE}.items():
        await page.set_viewport_size(viewport)
        for name, address in pages.items():
            await visit(page, address)
            for scheme in ("light", "dark"):
                await page.emulate_media(color_scheme=scheme)
                await page.screenshot(path=folder / f"{name}-{size}-{scheme}.png", full_page=True)


async def main(folder):
    program = shutil.which("chromium") or sys.exit("Install chromium, and put it on PATH.")
    harness = pev.Harness({"harness": {"executionMode": "plan-execute-verify"}})
    async with serving(harness) as url, scene(harness) as pages, chromium(program) as browser:
        token = await harness.create_token("on-call", "operator")
        page = await browser.new_page(viewport=DESKTOP, device_scale_factor=1 if folder else 1.5)
        await page.goto(f"{url}/#token={token}")
        await page.get_by_text("Live", exact=True).wait_for()
        if folder:
            await every_page(page, pages, folder)
        else:
            await visit(page, pages["request"])
            await page.screenshot(path=ROOT / "docs/images/console.png", full_page=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute() if sys.argv[1:] else None
    with tempfile.TemporaryDirectory() as work, chdir(work):
        asyncio.run(main(folder))

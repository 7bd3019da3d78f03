"""`python -m tests.console.screenshot` makes the console's pictures in docs/images.

Given a folder, it instead saves every page there, at desktop and phone width, light and dark.
"""

import asyncio
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import pev
from tests.console.scene import SETTINGS, scene
from tests.console.support import DESKTOP, PHONE, button, chromium, visit
from tests.server.support import serving
from tests.support import ROOT

DIALOGS = {"refund": "Edit…", "session": "Undo…", "controls": "New pause…"}
RENAME_FOLDER = """folder => {
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        texts.currentNode.data = texts.currentNode.data.replaceAll(folder, "/srv/app");
    }
}"""
"""The manual's pictures show a made-up name for the temporary folder."""


async def every_page(page, pages, folder):
    for size, viewport in {"desktop": DESKTOP, "phone": PHONE}.items():
        await page.set_viewport_size(viewport)
        for name, address in pages.items():
            await visit(page, address)
            await in_both_themes(page, folder / f"{name}-{size}")
        for name, opener in DIALOGS.items():
            await visit(page, pages[name])
            await button(page, opener).click()
            await page.get_by_role("dialog").wait_for()
            await in_both_themes(page, folder / f"{name}-dialog-{size}", whole=False)


async def in_both_themes(page, stem, whole=True):
    for scheme in ("light", "dark"):
        await page.emulate_media(color_scheme=scheme)
        await page.screenshot(path=f"{stem}-{scheme}.png", full_page=whole)


async def main(folder):
    program = shutil.which("chromium") or sys.exit("Install chromium, and put it on PATH.")
    harness = pev.Harness({"harness": {"executionMode": "plan-execute-verify", **SETTINGS}})
    async with serving(harness) as url, scene(harness) as pages, chromium(program) as browser:
        token = await harness.create_token("on-call", "operator")
        page = await browser.new_page(viewport=DESKTOP, device_scale_factor=1 if folder else 1.5)
        await page.goto(f"{url}/#token={token}")
        await page.get_by_text("Live", exact=True).wait_for()
        if folder:
            await every_page(page, pages, folder)
        else:
            for name, file in {"refund": "console.png", "session": "session.png"}.items():
                await visit(page, pages[name])
                await page.evaluate(RENAME_FOLDER, str(Path.cwd()))
                await page.screenshot(path=ROOT / "docs/images" / file, full_page=True)
                assert str(Path.cwd()) not in await page.inner_text("body"), "it was redrawn"


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute() if sys.argv[1:] else None
    with tempfile.TemporaryDirectory() as work, chdir(work):
        asyncio.run(main(folder))

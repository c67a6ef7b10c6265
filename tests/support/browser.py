"""A real Chromium, and the tab as a user finds it there: by roles and accessible names."""

import shutil
import time
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import expect

AXE = Path(__file__).parents[2] / "frontend/node_modules/axe-core/axe.min.js"
PATIENCE_MS = 30_000
EXPORT_PATIENCE_MS = 300_000


def launch(playwright):
    """The system's Chromium, or else Playwright's own. It raises where there is neither."""
    found = (shutil.which(name) for name in ("chromium", "chromium-browser", "google-chrome"))
    return playwright.chromium.launch(executable_path=next(filter(None, found), None))


class Tab:
    """One browser window on a TensorBoard. `errors` collects what the tab logs or throws, `requests` every URL."""

    def __init__(self, browser, board, *, width=1360, height=860, dark=False, **options):
        expect.set_options(timeout=PATIENCE_MS)
        self.board = board
        self.errors, self.requests, self._unanswered = [], [], set()
        self.context = browser.new_context(
            viewport={"width": width, "height": height},
            color_scheme="dark" if dark else "light",
            permissions=["clipboard-read", "clipboard-write"],
            **options,
        )
        self.page = self.context.new_page()
        self.page.set_default_timeout(PATIENCE_MS)
        self.page.on("console", self._note_console)
        self.page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))
        self.page.on("request", self._note_request)
        for end in ("requestfinished", "requestfailed"):
            self.page.on(end, lambda request: self._unanswered.discard(request))
        self.ui = self.page.frame_locator("iframe[src*='name=onnx_names']")
        self.tf = self.role("tree", "TensorFlow scopes")
        self.onnx = self.role("tree", "ONNX nodes")
        self.details = self.role("region", "Details")
        self.status = self.role("status").filter(has=self.page.get_by_role("heading"))
        self.main = self.role("main")
        self.model_link = self.role("link", "Download model")

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.context.close()

    @property
    def frame(self):
        return self.ui.owner.element_handle().content_frame()

    def open(self, run=None):
        link = f"&{urlencode({'p.onnx_names.run': self.board.run_id(run)})}" if run else ""
        self.page.goto(f"{self.board.url}#onnx_names{link}")
        expect(self.role("main")).not_to_contain_text("Loading…")
        return self

    def role(self, role, name=None):
        return self.ui.get_by_role(role, name=name, exact=True)

    def button(self, name):
        return self.role("button", name)

    def choose(self, run):
        self.role("combobox", "Run").select_option(label=run)

    def export(self, button="Export to ONNX"):
        """Clicks a button that exports, and waits for the end. Returns the status bar's headline."""
        with self.page.expect_response(lambda response: response.url.endswith("/export"), timeout=EXPORT_PATIENCE_MS):
            self.button(button).click()
        return self.outcome()

    def outcome(self):
        expect(self.role("progressbar")).to_have_count(0, timeout=EXPORT_PATIENCE_MS)
        return self.status.get_by_role("heading").inner_text()

    def settle(self):
        """Waits until the tab has all the answers that it asked for, also those that an outage has put off."""
        self.status.wait_for()
        outage = self.ui.get_by_text("TensorBoard does not answer")
        deadline, quiet = time.monotonic() + EXPORT_PATIENCE_MS / 1000, 0
        while quiet < 3:
            assert time.monotonic() < deadline, self._unanswered
            self.page.wait_for_timeout(30)
            quiet = 0 if outage.count() or self._unanswered else quiet + 1

    def reload(self):
        self.page.reload()
        self._unanswered.clear()
        self.settle()

    def selected(self, combobox):
        return self.role("combobox", combobox).locator(":checked")

    def pick_checkpoint(self, label):
        """None picks "the newest"."""
        self.role("combobox", "Checkpoint").select_option(**({"label": label} if label else {"index": 0}))

    def add_name(self, field, name, under="Cut the graph"):
        if not self.role("textbox", field).is_visible():
            self.ui.get_by_text(under, exact=True).click()
        self.role("textbox", field).fill(name)
        self.role("textbox", field).press("Enter")

    def download(self, folder, link="Download model"):
        with self.page.expect_download(timeout=EXPORT_PATIENCE_MS) as started:
            self.role("link", link).click()
        path = Path(folder) / started.value.suggested_filename
        started.value.save_as(path)
        return path

    def row(self, tree, label):
        return tree.get_by_role("treeitem", name=label, exact=True)

    def pick(self, tree, *labels):
        """Clicks down a path of rows. Returns the last."""
        row = None
        for level, label in enumerate(labels, 1):
            scope = row.locator("xpath=following-sibling::*") if row else tree.get_by_role("treeitem")
            row = scope.and_(self.row(tree, label)).and_(tree.locator(f"[aria-level='{level}']")).first
            if level == len(labels) or row.get_attribute("aria-expanded") == "false":
                row.click()
        return row

    def labels(self, tree, selector="[role=treeitem]"):
        return tree.locator(selector).locator(".cell-name .name").all_text_contents()

    def highlighted(self, tree):
        return self.labels(tree, "[aria-selected=true]")

    def clipboard(self):
        return self.page.evaluate("navigator.clipboard.readText()")

    def reload_data(self):
        """TensorBoard's own reload button."""
        with self.page.expect_response(lambda response: "/onnx_names/runs" in response.url):
            self.page.locator("button.reload-button").click()

    def accessibility_faults(self):
        """All that axe-core finds in the tab, of any severity."""
        self.frame.evaluate(AXE.read_text())
        found = self.frame.evaluate("axe.run(document, {resultTypes: ['violations']})")["violations"]
        return [f"{fault['id']}: {node['html']} {node['failureSummary']}" for fault in found for node in fault["nodes"]]

    def forgive_the_outage(self):
        """A browser logs each request that a stopped TensorBoard left unanswered."""
        self.errors[:] = [error for error in self.errors if "net::ERR_" not in error]

    def _note_request(self, request):
        self.requests.append(request.url)
        if "/onnx_names/" in request.url and "/download?" not in request.url:
            self._unanswered.add(request)

    def _note_console(self, message):
        # Behind a path prefix, TensorBoard's own page asks for its fonts at the server's root.
        own_fault = message.location["url"].startswith("/".join(self.board.url.split("/")[:3]) + "/font-roboto/")
        # A test may stop its TensorBoard while the page still has a request under way.
        is_cut_off = "net::ERR_" in message.text and self.board.process.poll() is not None
        if message.type == "error" and not own_fault and not is_cut_off:
            self.errors.append(f"{message.text} ({message.location['url']})")

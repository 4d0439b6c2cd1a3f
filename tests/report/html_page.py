"""Parsing of the report, and running it in headless Chromium."""

import json
import os
import re
import shutil
import subprocess
from html import unescape
from html.parser import HTMLParser

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--enable-logging=stderr", "--virtual-time-budget=10000"),
)


class Page(HTMLParser):
    """The visible text, tags and embedded JSON of an HTML file."""

    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.scripts = []
        self._text_chunks = []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join("".join(self._text_chunks).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag in ("td", "th", "dd", "div"):
            self._text_chunks.append(" ")

    def handle_data(self, data):
        if self.cdata_elem:
            self.scripts.append(data)
        else:
            self._text_chunks.append(data)

    def get_attribute_values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]

    @property
    def players(self):
        return [data for data in self._json_objects if "frames" in data]

    @property
    def site(self):
        return next(data for data in self._json_objects if "stations" in data)

    @property
    def _json_objects(self):
        return [json.loads(script) for script in self.scripts if script.startswith("{")]


def run_in_browser(page_path, script, work_directory, width=500):
    """Run `script`, the body of an async function, once the page has loaded. Return its result and the console lines.

    The page's content security policy turns any request into an error on the console.
    """
    probe = f"""<script>addEventListener("load", async () => {{
        const result = await (async () => {{ {script} }})();
        const textContent = JSON.stringify(result);
        document.body.replaceWith(Object.assign(document.createElement("pre"), {{textContent}}));
    }});</script>"""
    probe_path = work_directory / "probe.html"
    probe_path.write_text(page_path.read_text(encoding="utf-8") + probe, encoding="utf-8")
    process = _run_chromium(work_directory, f"--window-size={width},900", "--dump-dom", probe_path.as_uri())
    console_lines = [line for line in process.stderr.splitlines() if ":CONSOLE" in line]
    match = re.search(r"<pre>(.*)</pre>", process.stdout, re.DOTALL)
    assert match, console_lines or process.stderr
    return json.loads(unescape(match[1])), console_lines


def print_pages(page_path, work_directory, paper_size="letter"):
    """Print to page.pdf in `work_directory`, and return the text of each page."""
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext, from poppler-utils, is not installed")
    html_path = work_directory / "sized.html"
    pdf_path = work_directory / "page.pdf"
    page_style = f"<style>@page {{ size: {paper_size}; }}</style>"
    html_path.write_text(page_path.read_text(encoding="utf-8") + page_style, encoding="utf-8")
    _run_chromium(work_directory, f"--print-to-pdf={pdf_path}", "--no-pdf-header-footer", html_path.as_uri())
    return subprocess.check_output(["pdftotext", pdf_path, "-"], text=True).split("\f")[:-1]


def _run_chromium(work_directory, *arguments):
    root_flags = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [CHROMIUM, *_FLAGS, *root_flags, f"--user-data-dir={work_directory / 'profile'}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)

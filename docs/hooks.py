"""MkDocs hooks: the README is the front page, and formulas become MathML, so the manual needs no network."""

import html
import logging
import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
_FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
log = logging.getLogger("mkdocs.hooks")


def on_files(files, config):
    for name, page in (("README.md", "index.md"), ("CONTRIBUTING.md", "CONTRIBUTING.md")):
        text = (ROOT / name).read_text(encoding="utf-8").replace("](docs/", "](")
        files.append(File.generated(config, page, content=text))
    return files


def on_page_content(content, page, **_):
    def typeset(match):
        formula = html.unescape(match[2])
        mathml = convert(formula, display="block" if match[1] == "div" else "inline")
        if re.search(r">\\[A-Za-z]", mathml):
            log.warning("%s: cannot typeset %s", page.file.src_uri, formula)
        return mathml

    return _FORMULA.sub(typeset, content)

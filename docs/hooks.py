"""MkDocs hooks. The README is the front page; formulas become MathML, so the manual needs no network."""

import html
import logging
import re
from pathlib import Path

import griffe
from latex2mathml.converter import convert
from markdown import Extension
from markdown.preprocessors import Preprocessor
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
_FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
_EXAMPLE = re.compile(r"(?:^|(?<=\n\n))>>> .*(?:\n.+)*")
log = logging.getLogger("mkdocs.hooks")


class _FenceExamples(Preprocessor):
    """Outside an Examples section, Markdown would read >>> as three nested quotations."""

    def run(self, lines):
        return _EXAMPLE.sub(r"```pycon\n\g<0>\n```", "\n".join(lines)).split("\n")


class _Examples(Extension):
    def extendMarkdown(self, md):
        md.preprocessors.register(_FenceExamples(md), "examples", 28)


@event_priority(50)
def on_config(config):
    griffe.stdlib_decorators["geomattn.lazy.lazy"] = {"cached", "property"}
    config.markdown_extensions.append(_Examples())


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

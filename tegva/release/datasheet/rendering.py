"""Rendering the datasheet's Markdown from its template, and its HTML page from that Markdown."""

import base64
import re
import textwrap
from itertools import pairwise
from typing import Any

import jinja2
from markdown_it import MarkdownIt

from tegva.statistics.formatting import number, percent
from tegva.store.result_tables import markdown_text


class Markdown(str):
    """Text that is written as it is. The template escapes every other value."""


def escaped(value: Any) -> str:
    """Return a value as one line of escaped Markdown, unless it is `Markdown` already."""
    return value if isinstance(value, Markdown) else markdown_text(str(value))


def _paragraphs(text: str) -> Markdown:
    return Markdown("\n\n".join(map(escaped, re.split(r"\n\s*\n", text))))


def _code_block(text: str) -> Markdown:
    return Markdown(textwrap.indent(text.strip("\n"), "    "))  # unlike a fence, no text can close an indent


def _templates(**options: Any) -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **options,
    )


def markdown(**variables: Any) -> str:
    """Return the text of DATASHEET.md, given the variables of its template."""
    templates = _templates(finalize=escaped)
    templates.filters |= {
        "n": number,
        "percent": percent,
        "paragraphs": _paragraphs,
        "code_block": _code_block,
        "code": lambda name: Markdown(f"`{name}`"),  # for our own names, which hold no backtick
        "interval": Markdown,
    }
    return templates.get_template("datasheet.md.jinja").render(variables)


def page(source: str, pictures: dict[str, str]) -> str:
    """Return the Markdown `source` as an HTML page that embeds `pictures`, which maps file names to SVG text."""
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens, headings = parser.parse(source), []
    for opening, token in pairwise(tokens):
        if opening.type == "heading_open" and opening.tag in ("h1", "h2"):
            text = "".join(child.content for child in token.children or ())
            opening.attrSet("id", "top" if opening.tag == "h1" else re.sub(r"\W+", "-", text.lower()))
            headings.append((opening.attrGet("id"), text))
        for image in (child for child in token.children or () if child.type == "image"):
            data = base64.b64encode(pictures[str(image.attrGet("src"))].encode()).decode()
            image.attrSet("src", f"data:image/svg+xml;base64,{data}")
    body = parser.renderer.render(tokens, parser.options, {})
    template = _templates(autoescape=True).get_template("datasheet.html.jinja")
    return template.render(title=headings[0][1], sections=headings[1:], body=body)

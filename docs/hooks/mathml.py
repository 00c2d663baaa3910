"""Turn formulas into MathML while the site builds, so that reading them needs no script and no network."""

import html
import re

from latex2mathml.converter import convert
from mkdocs.exceptions import PluginError

FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
# As operators, the bars of norms get stray space and, without a mathematics font, sink beside a subscript.
BAR = re.compile(r"<mo[^>]*>(&#x02016;|&#x0007C;)</mo>")
CODE = re.compile(r"<code\b.*?</code>", re.DOTALL)
TEX = re.compile(r"\\[A-Za-z(\[]+|\$")


def on_page_content(page_html, page, **_):
    def render(match):
        mathml = convert(html.unescape(match[2]), display="inline" if match[1] == "span" else "block")
        return BAR.sub(r'<mi mathvariant="normal">\1</mi>', mathml)

    rendered = FORMULA.sub(render, page_html)
    if left := TEX.findall(html.unescape(CODE.sub("", rendered))):
        raise PluginError(f"{page.file.src_uri} shows unrendered TeX: {', '.join(left)}")
    return rendered

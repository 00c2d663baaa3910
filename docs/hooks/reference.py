"""mkdocstrings puts a dash before each description in the API reference, even an empty one."""

import re

BARE_DASH = re.compile(r'–\s*<div class="doc-md-description">\s*</div>')


def on_page_content(page_html, **_):
    return BARE_DASH.sub("", page_html)

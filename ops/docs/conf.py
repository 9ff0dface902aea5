"""Sphinx's settings for the manual's site, which `make docs` builds from the Markdown pages.

Sphinx is used because its search works from disk, and its pages load nothing from another host.
"""

import sys
from pathlib import Path

from pygments.lexers import TextLexer
from sphinx.highlighting import lexers

sys.path.insert(0, str(Path(__file__).parent))

project = "pm-engine"
extensions = ["myst_parser", "plain_pages"]

# The source folder is the top of the checkout, so that a link means the same on the site as in the file.
root_doc = "docs/index"
include_patterns = ["docs", "docs/**", "CHANGELOG.md", "CONTRIBUTING.md"]
exclude_patterns = [".*", "build", "dist"]

myst_heading_anchors = 4
highlight_language = "text"
lexers["csv"] = TextLexer()
smartquotes = False  # it would turn the two hyphens of an option into a dash

html_theme = "furo"
html_title = "pm-engine manual"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_js_files = ["search-from-disk.js"]
html_extra_path = ["index.html"]
html_copy_source = False
html_show_copyright = False
html_use_index = False

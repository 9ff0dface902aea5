"""A Sphinx extension that makes a site of plain Markdown, so that no page needs a directive.

- The navigation is read from the first page: each of its sections is a group of the pages that its table links to.
  Sphinx then reports any page that is in no group.
- Each row of a table in the reference or the glossary gets an anchor and an entry in the search's index, so that a
  search for a setting, a field or a term leads to its row.
"""

import re

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

INDEXED_PAGES = ("docs/reference/", "docs/glossary")


def add_navigation(app: Sphinx, page: str, source: list[str]) -> None:
    if page != app.config.root_doc:
        return
    for section in source[0].split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        if links := re.findall(r"(?m)^\| \[(.+?)\]\((.+?)\.md\) \|", section):
            entries = "\n".join(f"{title} <{path}>" for title, path in links)
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n"


def index_rows(app: Sphinx, document: nodes.document) -> None:
    if not app.env.docname.startswith(INDEXED_PAGES):
        return
    for body in document.findall(nodes.tbody):
        heading = next(each[0].astext() for each in _ancestors(body) if isinstance(each, nodes.section))
        for row in body.findall(nodes.row):
            if not (name := re.match(r"[^(,{]+", row[0].astext())):
                continue
            anchor = nodes.make_id(f"{heading} {name[0]}")
            if anchor not in document.ids:
                row[0][0]["ids"].append(anchor)
                document.ids[anchor] = row[0][0]
            row[0].append(addnodes.index(entries=[("single", name[0].strip(), anchor, "main", None)]))


def _ancestors(node: nodes.Node) -> list[nodes.Node]:
    return [node.parent, *_ancestors(node.parent)] if node.parent else []


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("source-read", add_navigation)
    app.connect("doctree-read", index_rows, priority=100)  # before Sphinx collects the index
    return {"parallel_read_safe": True, "parallel_write_safe": True}

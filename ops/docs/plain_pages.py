"""A Sphinx extension that makes a site of plain Markdown, so that no page needs a directive.

- The navigation is read from the first page: each of its sections is a group of the pages that its table links to.
  Sphinx then reports any page that is in no group.
- Each row of a table in the reference or the glossary gets an anchor and an entry in the search's index, so that a
  search for a setting, a field or a term leads to its row. So does each method, under its own name.
- Each page is also written as a script, for `static/search-from-disk.js`.
"""

import json
import re
from typing import Any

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


def index_names(app: Sphinx, document: nodes.document) -> None:
    if not app.env.docname.startswith(INDEXED_PAGES):
        return
    for section in document.findall(nodes.section):
        if member := re.fullmatch(r"\w+\.(\w+)", section[0].astext()):
            section.append(_index_entry(member[1], section["ids"][0]))
    for body in document.findall(nodes.tbody):
        heading = next(each[0].astext() for each in _ancestors(body) if isinstance(each, nodes.section))
        for row in body.findall(nodes.row):
            if not (name := re.match(r"[^(,{]+", row[0].astext())):
                continue
            anchor = nodes.make_id(f"{heading} {name[0]}")
            if anchor not in document.ids:
                row["ids"].append(anchor)
                document.ids[anchor] = row
            row[0].append(_index_entry(name[0].strip(), anchor))


def write_as_script(app: Sphinx, page: str, template: str, context: dict[str, Any], document: object) -> None:
    if body := context.get("body"):
        script = app.outdir / f"{page}.html.js"
        script.parent.mkdir(parents=True, exist_ok=True)
        html = f'<div role="main">{body}</div>'
        script.write_text(f"window.loadedPage = {json.dumps(html)};")


def _index_entry(name: str, anchor: str) -> addnodes.index:
    return addnodes.index(entries=[("single", name, anchor, "main", None)])


def _ancestors(node: nodes.Node) -> list[nodes.Node]:
    return [node.parent, *_ancestors(node.parent)] if node.parent else []


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("source-read", add_navigation)
    app.connect("doctree-read", index_names, priority=100)  # before Sphinx collects the index
    app.connect("html-page-context", write_as_script)
    return {"parallel_read_safe": True, "parallel_write_safe": True}

"""Writes the pages into docs/reference/, or into the folder given. It writes none if a name has no description."""

import sys
from pathlib import Path

from ops.reference import FOLDER, pages

made = pages()
if undescribed := [name for page in made.values() for name in page.undescribed]:
    sys.exit("These need a description in the code, as CONTRIBUTING.md tells:\n  " + "\n  ".join(undescribed))
folder = Path(sys.argv[1]) if sys.argv[1:] else FOLDER
for name, page in made.items():
    (folder / name).write_text(page.text, encoding="utf-8")

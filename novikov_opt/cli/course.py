"""`novikov-opt course`: the lessons as Jupyter notebooks, each with its picture inside it."""

import json
import re
from argparse import ArgumentParser, Namespace
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path

from novikov_opt.cli import output

# A wheel has the pages beside this file, and a clone has them in its manual.
_HERE = Path(__file__).resolve().parent
_PLACES = (_HERE / "lessons" / "course", _HERE.parents[1] / "docs" / "course")

# A folded answer is matched whole, so that the code in it is not taken for a cell.
_FOLD_OR_CODE = re.compile(
    r"^<details>.*?^</details>|^```python\n(?P<code>.*?)\n```$", re.DOTALL | re.MULTILINE
)
_PICTURE = re.compile(r"\]\(\.\./pictures/([\w-]+\.png)\)")
_LESSON_LINK = re.compile(r"\]\(([\w-]+)\.md\)")
_MANUAL_LINK = re.compile(r"\[([^\]]+)\]\(\.\./([\w-]+\.md)\)")
_KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="where they go; notebooks already there are kept")


def run(arguments: Namespace) -> int:
    pages, folder = _pages(), Path(arguments.folder)
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, and the notebooks need a folder")
    folder.mkdir(parents=True, exist_ok=True)
    written, kept = [], []
    for page in pages:
        target, text = (
            folder / f"{page.stem}.ipynb",
            json.dumps(_notebook(page), indent=1, ensure_ascii=False),
        )
        try:
            with target.open("x", encoding="utf-8") as file:  # one that exists may hold a student's work
                file.write(text + "\n")
            written.append(target.name)
        except FileExistsError:
            kept.append(target.name)
    if arguments.json:
        output.print_json({"folder": folder, "written": written, "kept": kept})
        return output.DONE
    output.say(f"Wrote {len(written)} of {len(pages)} notebooks to {folder}. Begin with index.ipynb.")
    if kept:
        output.say(f"These were there already, and are unchanged: {', '.join(kept)}.")
        output.say("For a fresh copy of one, delete it and run this command again.")
    return output.DONE


def cells(page: str) -> Iterator[tuple[str, str]]:
    """The kind, "markdown" or "code", and the source of each cell of a page. Folded answers stay in the text."""
    start = 0
    for match in _FOLD_OR_CODE.finditer(page):
        if match["code"] is not None:
            if text := page[start : match.start()].strip():
                yield "markdown", text
            yield "code", match["code"]
            start = match.end()
    if text := page[start:].strip():
        yield "markdown", text


def _pages() -> list[Path]:
    for place in _PLACES:
        if pages := sorted(place.glob("*.md")):
            return pages
    raise ValueError("this installation has no lessons; install novikov-opt again")


def _notebook(page: Path) -> dict[str, object]:
    """The page in version 4.5 of Jupyter's format."""
    made = [
        {"cell_type": kind, "id": f"cell-{number}", "metadata": {}}
        | (_code_cell(source) if kind == "code" else _text_cell(source, page.parents[1] / "pictures"))
        for number, (kind, source) in enumerate(cells(page.read_text("utf-8")))
    ]
    return {"cells": made, "metadata": {"kernelspec": _KERNEL}, "nbformat": 4, "nbformat_minor": 5}


def _code_cell(source: str) -> dict[str, object]:
    return {"source": source, "execution_count": None, "outputs": []}


def _text_cell(source: str, pictures: Path) -> dict[str, object]:
    attachments = {
        name: {"image/png": b64encode((pictures / name).read_bytes()).decode()}
        for name in _PICTURE.findall(source)
    }
    source = _PICTURE.sub(r"](attachment:\1)", source)
    source = _LESSON_LINK.sub(r"](\1.ipynb)", source)
    source = _MANUAL_LINK.sub(r"\1 (`docs/\2` in the repository)", source)  # it is not beside the notebooks
    return {"source": source, "attachments": attachments} if attachments else {"source": source}

import ast
import re
from pathlib import Path

import jupytext
import pytest

COURSE = Path(__file__).parents[1] / "docs" / "course"
PAGES = sorted(COURSE.glob("*.md"))
LESSONS = [page for page in PAGES if page.stem != "index"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_is_a_notebook_of_its_python_blocks_and_has_its_picture(page):
    text, notebook = page.read_text("utf-8"), jupytext.read(page)
    cells = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    assert cells == re.findall(r"```python\n(.*?)\n```", text, re.DOTALL)
    assert notebook.metadata.kernelspec.name == "python3"
    assert "figure" in {node.id for node in ast.walk(ast.parse("\n".join(cells))) if type(node) is ast.Name}
    (link,) = re.findall(r"!\[.+\]\((.+)\)", text)
    assert Path(link).stem == ("readme" if page.stem == "index" else page.stem)
    picture = (COURSE / link).read_bytes()
    assert picture.startswith(b"\x89PNG") and len(picture) < 60_000


def test_the_index_lists_every_lesson_and_each_has_an_exercise():
    listed = re.findall(r"\]\(([^/)]+\.md)\)", (COURSE / "index.md").read_text("utf-8"))
    assert listed == [lesson.name for lesson in LESSONS] and len(listed) == 8
    assert all("\n## Exercise\n" in lesson.read_text("utf-8") for lesson in LESSONS)

"""Every >>> example in the manual and in the docstrings runs, and every link leads somewhere."""

import ast
import doctest
import importlib
import re
from pathlib import Path

import pytest

import stream_metrics

ROOT = Path(__file__).parent.parent
PACKAGE = Path(stream_metrics.__file__).parent
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def with_examples(paths):
    return [path for path in sorted(paths) if ">>> " in path.read_text(encoding="utf-8")]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def links(page):
    """The file and the anchor of each link within the project."""
    found = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8"))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    assert [(to, at) for to, at in links(page) if not to.exists() or (at and at not in anchors(to))] == []


def test_the_readme_leads_to_every_page():
    assert {page.resolve() for page in ROOT.glob("docs/*.md")} <= {to for to, _ in links(ROOT / "README.md")}


@pytest.mark.parametrize("page", with_examples(PAGES), ids=lambda p: p.name)
def test_page(page):
    failed, attempted = doctest.testfile(
        str(page), module_relative=False, optionflags=FLAGS, encoding="utf-8"
    )
    assert attempted and not failed


@pytest.mark.parametrize("source", with_examples(PACKAGE.rglob("*.py")), ids=lambda p: p.name)
def test_docstrings(source):
    name = ".".join(source.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    # From the source, since doctest passes over the classes that name the package as their home.
    documented = ast.Module | ast.ClassDef | ast.FunctionDef
    nodes = [node for node in ast.walk(ast.parse(source.read_text("utf-8"))) if isinstance(node, documented)]
    text = "\n\n".join(filter(None, map(ast.get_docstring, nodes)))
    names = dict(vars(importlib.import_module(name)))
    examples = doctest.DocTestParser().get_doctest(text, names, name, str(source), 0)
    failed, attempted = doctest.DocTestRunner(optionflags=FLAGS).run(examples)
    assert attempted and not failed

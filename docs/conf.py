"""Builds the manual as a site: `sphinx-build -W docs build/site`."""

import inspect
import re
import shutil
from pathlib import Path

import panorai_scroliq as ps

project, release = "panorai-scroliq", ps.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "numpydoc"]
default_role = "py:obj"
autodoc_typehints = "none"
numpydoc_show_class_members = False
myst_heading_anchors = 3
nb_execution_mode, nb_execution_timeout, nb_execution_raise_on_error = "force", 600, True
nb_execution_in_temp = True
html_theme, html_title = "furo", project
html_static_path = html_css_files = ["site.css"]
html_show_copyright = html_show_sourcelink = False

DOCS = Path(__file__).parent
MODULES = {"ps": ps, "evaluation": ps.evaluation, "plot": ps.plot}


def write_pages(app):
    """Sphinx reads one folder, so copy the notebooks in, and write a page for each public name."""
    for folder in ("notebooks", "api"):
        shutil.rmtree(DOCS / folder, ignore_errors=True)
    shutil.copytree(
        DOCS.parent / "notebooks", DOCS / "notebooks", ignore=shutil.ignore_patterns(".*")
    )
    (DOCS / "api").mkdir()
    for prefix, module in MODULES.items():
        for name in module.__all__:
            if not inspect.ismodule(item := getattr(module, name)):
                kind, members = (
                    ("class", ":members:") if isinstance(item, type) else ("function", "")
                )
                lines = [
                    ":orphan:",
                    "",
                    name,
                    "=" * len(name),
                    "",
                    f".. currentmodule:: {module.__name__}",
                ]
                lines += ["", f".. auto{kind}:: {name}", f"   {members}"]
                # Some classes go by two names, and the index takes the first.
                lines += ["   :no-index:"] * (module is not ps and name in ps.__all__)
                (DOCS / "api" / f"{prefix}.{name}.rst").write_text("\n".join(lines) + "\n", "utf-8")


def link_pages(app, page, source):
    """Point links to those pages, which the repository does not have."""

    def linked(table):
        return re.sub(r"(?m)^- (`(\w+).*?`)", rf"- [\1](api/{table[1]}.\2.rst)", table[0])

    source[0] = source[0].replace("](../notebooks/", "](notebooks/")
    if page == "api":
        source[0] = re.sub(r"(?s)<!-- generated: (\w+) -->.*?<!-- end -->", linked, source[0])


def setup(app):
    app.connect("builder-inited", write_pages)
    app.connect("source-read", link_pages)

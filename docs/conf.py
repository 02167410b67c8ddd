"""Settings of the manual, which `make docs` builds."""

import funcspace

project = "funcspace"
release = funcspace.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxarg.ext"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]
html_theme = "furo"
html_title = "funcspace"
html_show_copyright = False
default_role = "code"

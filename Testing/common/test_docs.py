"""The manual's links."""

import re


def test_every_link_between_pages_leads_somewhere(pytestconfig):
    pages = [*pytestconfig.rootpath.glob("*.md"), *(pytestconfig.rootpath / "docs").rglob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []

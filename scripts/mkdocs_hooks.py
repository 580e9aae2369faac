"""Lets MkDocs render pages that are written for GitHub's Markdown."""

import re


def on_page_markdown(markdown, **_):
    """In a table's code spans GitHub needs a bar escaped, and MkDocs would print the backslash."""
    return re.sub(r"^\|.*", lambda row: row[0].replace(r"\|", "|"), markdown, flags=re.MULTILINE)

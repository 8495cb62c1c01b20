"""The experiments' tables, printed as Markdown."""


def row(*cells):
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def heading(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))

"""What every drawing by Graphviz needs: safe labels, and pictures made with no system `dot`.

The browser lays out live views itself (ui/src/layout.ts). Static forms are laid out by
wasm_graphviz.py. That build has no HTML-like labels, so use `label` for all text.
"""

import base64
import html

import graphviz


def label(*lines: str, align: str = "n") -> str:
    """A label that shows these lines as they are. `align` is "n" (centred), "l" or "r"."""

    def escaped(line: str) -> str:
        printable = "".join(c if c.isprintable() else "\ufffd" for c in line)
        # Graphviz reads backslashes and character entities, even between quotes.
        return printable.replace("\\", "\\\\").replace("&", "&amp;")

    return str(graphviz.nohtml("".join(f"{escaped(line)}\\{align}" for line in lines)))


def picture(dot: str, description: str, css: str = "") -> str:
    """An <img> of the graph: the one form of SVG that an untrusted notebook still shows."""
    from tensorglass.workbench.views.dot.wasm_graphviz import render_svg  # slow to load

    svg = render_svg(dot).replace("</svg>", f"<style>{css}</style></svg>")
    data = base64.b64encode(svg.encode()).decode()
    source = f"data:image/svg+xml;base64,{data}"
    return f'<img src="{source}" alt="{html.escape(description)}" style="max-width:100%">'

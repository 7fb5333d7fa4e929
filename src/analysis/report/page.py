"""An executed notebook as HTML, with maths and highlighting done here so that the page needs no network."""

import html
import re
from typing import Any
from urllib.parse import quote

from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from analysis.report.names import heading

_NOTEBOOK_LINK = re.compile(r'href="(\d+[a-z]?_\w+)\.ipynb')
_SMALL_WORDS = ("a", "an", "and", "by", "each", "for", "in", "is", "of", "on", "that", "the", "to", "with")
_NEIGHBOURING_CODE = re.compile(r'(?<=</pre></div>\n)</details>\n<details class="code"><summary>Code</summary>')


def _maths(latex: str, options: dict[str, Any]) -> str:
    return convert(latex, display="block" if options["display_mode"] else "inline")


_MARKDOWN = MarkdownIt("commonmark").enable("table").use(dollarmath_plugin, renderer=_maths, double_inline=True)


def render_page(notebook: dict[str, Any]) -> dict[str, Any]:
    """Return the body of the notebook's page, its section headings and the tables that it wrote.

    What the cells tagged `answer` show is lifted to stand under the title, although it is computed last.
    """
    body = _NEIGHBOURING_CODE.sub("", "\n".join(map(_cell, notebook["cells"])))
    if answer := "".join(_outputs(cell) for cell in notebook["cells"] if "answer" in _tags(cell)):
        title, end, rest = body.partition("</h1>")
        body = f'{title}{end}<section class="answer" aria-label="The answer">{answer}</section>{rest}'
    sections: list[tuple[str, str]] = []

    def anchor(title: re.Match[str]) -> str:
        sections.append((f"section-{len(sections) + 1}", html.unescape(re.sub(r"<[^>]+>", "", title.group(1)))))
        return f'<h2 id="{sections[-1][0]}">{title.group(1)}</h2>'

    outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", [])]
    tables = [
        {key: mark[key] for key in ("file", "script", "rows")} | {"caption": _caption(output)}
        for output in outputs
        if {"file", "script"} <= (mark := _mark(output)).keys()
    ]
    return {"body": re.sub(r"<h2>(.*?)</h2>", anchor, body), "sections": sections, "tables": tables}


def _markdown(text: str) -> str:
    markup = _NOTEBOOK_LINK.sub(r'href="\1.html', _MARKDOWN.render(text))
    return markup.replace("<table>", '<div class="scroll"><table>').replace("</table>", "</table></div>")


def _tags(cell: dict[str, Any]) -> list[str]:
    return cell["metadata"].get("tags", [])


def _outputs(cell: dict[str, Any]) -> str:
    """A folded table goes under the figure that is drawn from it, although it has to be made first."""
    return "".join(map(_output, sorted(cell.get("outputs", []), key=_is_folded)))


def _is_folded(output: dict[str, Any]) -> bool:
    return "folded" in _mark(output) or _mark(output).get("kind") == "file"


def _cell(cell: dict[str, Any]) -> str:
    source, tags = "".join(cell["source"]), _tags(cell)
    if cell["cell_type"] == "markdown":
        content = _markdown(source)
        if "solution" in tags:
            return _folded("solution", "Solution", content)
        return f'<div class="exercise">{content}</div>' if "exercise" in tags else content
    if cell["cell_type"] != "code" or not source.strip():
        return ""
    code = highlight(source, PythonLexer(), HtmlFormatter(cssclass="source"))
    if "answer" in tags:
        return _folded("code", "Code of the answer", code)
    outputs = _outputs(cell)
    if "solution" in tags:
        return _folded("solution", "Solution", code + outputs)
    label = "Parameters" if "parameters" in tags else "Set by this study" if "injected-parameters" in tags else "Code"
    return _folded("code", label, code) + outputs


def _folded(kind: str, label: str, content: str) -> str:
    return f'<details class="{kind}"><summary>{label}</summary>{content}</details>'


def _mark(output: dict[str, Any]) -> dict[str, Any]:
    return output.get("metadata", {}).get("prsbook", {})


def _caption(output: dict[str, Any]) -> str:
    """Return a table's caption as plain text."""
    found = re.search(r'<caption>(.*?)(</caption>| <span class="cut">)', _markup(output), re.DOTALL)
    return html.unescape(found[1]) if found else _mark(output).get("caption", "")


def _markup(output: dict[str, Any]) -> str:
    return "".join(output["data"].get("text/html", ""))


def _table(output: dict[str, Any]) -> str:
    """A table that was only written is folded too, and has no rows on the page until its reader opens it."""
    mark, words = _mark(output), _caption(output)
    if "file" in mark:
        address, name = html.escape(f"../{mark['file']}"), mark["file"].removeprefix("tables/")
    else:
        address, name = f"data:text/csv,{quote(mark['csv'])}", _file_name(words)
    if shown := re.search(r"<caption>(.*?)</caption>(.*)", _markup(output), re.DOTALL):
        caption, rows = shown[1], f'<div class="scroll"><table>{shown[2]}</div>'
    else:
        caption, rows = html.escape(words), ""
    whole = f' data-scripts="{html.escape(mark["script"])}" data-rows="{mark["rows"]}"' if "script" in mark else ""
    label = html.escape(name) if "file" in mark else "as CSV"
    link = f'<p class="links"><a href="{address}" download="{html.escape(name)}">Download {label}</a></p>'
    table = f'<figure class="table"{whole}><figcaption>{caption}</figcaption>{rows}{link}</figure>'
    title = re.split(r"[.;] ", words)[0].rstrip(".") or heading(name.removesuffix(".csv"))
    return _folded("numbers", f"Table: {html.escape(title)}", table) if _is_folded(output) else table


def _file_name(caption: str) -> str:
    """Name a table that has no file by the first words of its caption."""
    words = re.findall(r"[a-z0-9]+", re.split(r"[.:;] ", caption.lower().replace("'", ""))[0])
    return "_".join([word for word in words if word not in _SMALL_WORDS][:6] or ["table"]) + ".csv"


def _output(output: dict[str, Any]) -> str:
    data = {kind: "".join(value) for kind, value in output.get("data", {}).items()}
    mark = _mark(output)
    file = html.escape(f"../{mark.get('file')}")
    match mark.get("kind"):
        case "caption":
            return ""
        case "table" | "file":
            return _table(output)
        case "figure":
            width = output["metadata"]["image/png"]["width"]
            image = f'<img src="{file}.png" width="{width}" alt="{html.escape(mark["alt"])}">'
            links = f'<a href="{file}.png" download>PNG</a> <a href="{file}.pdf" download>PDF</a>'
            caption = f'<figcaption>{html.escape(mark["caption"])} <span class="links">{links}</span></figcaption>'
            picture = f'<div class="picture" data-pieces="{html.escape(mark["pieces"])}">'
            return f'<figure>{picture}<a href="{file}.png">{image}</a></div>{caption}</figure>'
    if "text/markdown" in data:
        return f'<div class="result">{_markdown(data["text/markdown"])}</div>'
    if "image/png" in data:
        return f'<figure><img src="data:image/png;base64,{html.escape(data["image/png"])}" alt="A figure"></figure>'
    return f"<pre>{html.escape(data.get('text/plain') or ''.join(output.get('text', '')))}</pre>"

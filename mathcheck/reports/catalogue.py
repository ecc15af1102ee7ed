"""The ops and their laws, from the records: for the terminal and for the manual."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from mathcheck.properties.laws.law import Law
from mathcheck.properties.laws.universal import EVERY_OP
from mathcheck.properties.ops import Op


def render(ops: Sequence[Op]) -> Text:
    text = Text()
    for title, facts, laws in _sections(ops):
        text.append(f"{title}\n", "bold")
        text.append("".join(f"  {label}: {value}\n" for label, value in facts))
        for law in laws:
            text.append(f"    {law.name}", "cyan").append(f"  {_statement(law)}\n")
        text.append("\n")
    return text[:-2]


def as_markdown(ops: Sequence[Op]) -> str:
    lines = [
        "# Ops and laws",
        "",
        "`mathcheck ops --markdown` writes this page from the op records.",
    ]
    for title, facts, laws in _sections(ops):
        lines += ["", f"## {title}", "", *(f"- {label}: `{value}`" for label, value in facts)]
        lines += [""] * bool(facts) + ["| law | group | statement |", "| --- | --- | --- |"]
        lines += [
            "| `{}` | {} | {} |".format(law.name, law.group, _statement(law).replace("|", r"\|"))
            for law in laws
        ]
    return "\n".join(lines) + "\n"


def _sections(ops: Sequence[Op]) -> Iterator[tuple[str, list[tuple[str, str]], Sequence[Law]]]:
    for op in ops:
        arguments = [
            f"[{name}]" if name in op.signature.optional else name for name in op.signature.names
        ]
        facts = {
            "formula": op.formula,
            "options": ", ".join(f"{name}={value!r}" for name, value in op.defaults.items()),
            "also called": ", ".join(op.aliases),
        }
        yield (
            f"{op.name}({', '.join(arguments)})",
            [pair for pair in facts.items() if pair[1]],
            op.own_laws,
        )
    yield "Every op", [], EVERY_OP


def _statement(law: Law) -> str:
    return f"{law.statement} (A note.)" if law.note else law.statement

"""python -m docs.make_api: write docs/api.md from the docstrings."""

import inspect
import re
from pathlib import Path
from typing import Any

import bayes_linclass as blc

HEADER = """# API reference

Made from the docstrings by `python -m docs.make_api`. What is listed here is public and will keep
working; every other module and name is internal. Numbers such as 4.153 are Bishop's. Estimators
also have scikit-learn's `get_params`, `set_params` and `score`.
"""


def signature(function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def prose(thing: Any) -> str:
    """A docstring as Markdown: each `name : meaning` of its sections becomes a list item."""
    text = inspect.cleandoc(thing.__doc__ or "(undocumented)")
    text = re.sub(r"^(\w+)\n-+\n", r"\1:\n\n", text, flags=re.MULTILINE)
    text = re.sub(r"^([\w*, ]+) : ", r"- `\1`: ", text, flags=re.MULTILINE)
    return re.sub(r"\n {4}", " ", text)


def members(kind: type) -> dict[str, Any]:
    ours = [base for base in kind.__mro__ if base.__module__.startswith("bayes_linclass")]
    found = {
        name: getattr(value, "fn", value)
        for base in ours[::-1]
        for name, value in vars(base).items()
    }
    if "signed_distance" in found and not hasattr(kind(), "signed_distance"):
        del found["signed_distance"]
    return {
        name: value
        for name, value in sorted(found.items())
        if not (name.startswith("_") or name.endswith("_request"))
        and (inspect.isfunction(value) or inspect.isdatadescriptor(value) or hasattr(value, "func"))
    }


def entry(name: str, member: Any) -> str:
    title = name + signature(member) if inspect.isfunction(member) else name
    return f"**`{title}`**\n\n{prose(member)}\n"


def reference() -> str:
    things = {name: getattr(blc, name) for name in blc.__all__}
    things = {name: thing for name, thing in things.items() if callable(thing)}
    for module in ("basis", "plot"):
        things |= {
            f"{module}.{n}": getattr(getattr(blc, module), n) for n in getattr(blc, module).__all__
        }
    parts, described = [HEADER], {}
    for name, thing in things.items():
        made_by_users = (
            inspect.isfunction(thing)
            or hasattr(thing, "fit")
            or name in ("GaussianPrior", "GroupPrior", "Survey", "Tolerances")
        )
        call = f"`blc.{name}{signature(thing)}`\n\n" if made_by_users else ""
        parts.append(f"## {name}\n\n{call}{prose(thing)}\n")
        if inspect.isclass(thing) and not name.startswith("basis."):
            shared: dict[str, list[str]] = {}
            for member_name, member in members(thing).items():
                if described.setdefault(member, name) == name:
                    parts.append(entry(member_name, member))
                else:
                    shared.setdefault(described[member], []).append(f"`{member_name}`")
            parts += [f"As in [{n}](#{n.lower()}): {', '.join(m)}.\n" for n, m in shared.items()]
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), encoding="utf-8")

"""Writes api.md from the docstrings: python docs/make_api.py"""

import inspect
import re
from pathlib import Path

import hgbt
from hgbt import export, lightgbm, metrics, plot

PAGE = Path(__file__).with_name("api.md")
ESTIMATORS = [hgbt.HistGBRegressor, hgbt.HistGBClassifier, hgbt.HistGBRanker, hgbt.HistGBSurvival]
FUNCTIONS = ["load", "preset", "cross_fit", "from_lightgbm", "from_xgboost", "OptunaPruning"]


def describe(thing):
    """Turn numpydoc's sections into lists."""
    summary, *sections = re.split(r"\n\n(\w[\w ]*)\n-{3,}\n", inspect.getdoc(thing))
    parts = [summary]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title in ("Parameters", "Attributes", "Returns", "Yields"):
            body = re.sub(r"^(\S.*?) : (.*)$", r"- `\1` (\2).", body, flags=re.M)
            body = body.replace("\n    ", "\n  ")
        elif title == "Examples":
            body = f"```pycon\n{body}\n```"
        parts.append(f"**{title}**\n\n{body}")
    return "\n\n".join(parts)


def heading(name, member):
    if isinstance(member, property):
        return f"### `{name}`"
    given = [p for p in inspect.signature(member).parameters.values() if p.name != "self"]
    return f"### `{name}{inspect.Signature([p.replace(annotation=p.empty) for p in given])}`"


def render():
    parts, seen = ["# API reference", "Made from the docstrings by `python docs/make_api.py`."], []
    for estimator in ESTIMATORS:
        parts += [f"## {estimator.__name__}", describe(estimator)]
        for name, member in inspect.getmembers(estimator):
            function = getattr(member, "fget", member)
            is_ours = inspect.isfunction(function) and function.__module__.startswith("hgbt")
            if is_ours and not name.startswith(("_", "onnx_")) and function not in seen:
                seen.append(function)
                parts += [heading(name, member), describe(member)]
        if estimator is not ESTIMATORS[0]:
            parts.append("Its other methods and properties are the regressor's.")
    for module, names in [(hgbt, FUNCTIONS)] + [
        (module, module.__all__) for module in (metrics, plot, export, lightgbm)
    ]:
        parts.append(f"## {module.__name__}")
        for name in names:
            parts += [heading(name, getattr(module, name)), describe(getattr(module, name))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")

"""What E2B adds to IPython's rich display: data, charts, JSON, and pictures that are saved."""

import contextlib
import functools
import importlib.machinery
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from IPython.core.display_functions import display
from IPython.core.formatters import DisplayFormatter

from .plain import plain

# A larger table would take many times its own memory as Python objects, and so could end the kernel.
DATA_CELLS_MAX = 2_000_000


def _is_a(value: object, module: str, name: str) -> bool:
    """A value cannot be of a class that nobody has imported."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _further_forms(value: Any) -> dict[str, object]:
    if isinstance(value, list | dict):
        return {"application/json": plain(value)}
    if _is_a(value, "pandas", "DataFrame") and value.columns.is_unique and value.size <= DATA_CELLS_MAX:
        return {"e2b/data": plain(value.to_dict(orient="list"), otherwise=str)}
    if _is_a(value, "matplotlib.figure", "Figure"):
        from e2b_charts import chart_figure_to_dict

        with warnings.catch_warnings(action="ignore"):
            chart = chart_figure_to_dict(value)
        return {"e2b/chart": plain(chart, otherwise=str)} if chart else {}
    return {}


class Formatter(DisplayFormatter):
    def format(self, obj: object, include: Any = None, exclude: Any = None) -> tuple[Any, Any]:
        bundle, metadata = super().format(obj, include, exclude)
        if bundle and not include:
            # If these fail, the text or the picture is still there.
            with contextlib.suppress(Exception):
                bundle = _further_forms(obj) | bundle
        return bundle, metadata


def _show_on_save(image_class: Any) -> None:
    save = image_class.save

    @functools.wraps(save)
    def save_and_show(image: Any, fp: Any, *args: Any, **options: Any) -> None:
        save(image, fp, *args, **options)
        if isinstance(fp, str):
            display(image)

    image_class.save = save_and_show


class _PillowLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _show_on_save(module.Image)


class PillowFinder:
    """For sys.meta_path. It changes Pillow when a cell imports it, so that no kernel pays for it unasked."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == "PIL.Image" else None
        if spec and spec.origin:
            spec.loader = _PillowLoader(name, spec.origin)
        return spec

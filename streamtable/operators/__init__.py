"""Synchronous state machines, one to a file. Each names the plan node that it runs."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

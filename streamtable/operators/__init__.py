"""Synchronous state machines, one to a file. Each names the plan node that it runs."""

import importlib
import pkgutil

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

"""Written by Muleteer: Python imports this worktree's code in place of the project's.

An editable install may be where no copy reaches: in the system's Python, in Conda, or in an
environment that a command names by its absolute path.
"""

import os
import sys

_PROJECT = "PROJECT"
_HERE = os.path.dirname(os.path.abspath(__file__))
_WORKTREE = os.path.dirname(_HERE)


def _is_inside(path, folder):
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def _moved(path):
    real = os.path.realpath(path)
    if not _is_inside(real, _PROJECT) or _is_inside(real, _WORKTREE) or "site-packages" in real:
        return path
    return os.path.normpath(os.path.join(_WORKTREE, os.path.relpath(real, _PROJECT)))


def _redirect():
    sys.path[:] = [_moved(path) if os.path.exists(_moved(path)) else path for path in sys.path]
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            tables = [getattr(module, table, {}) for table in ("MAPPING", "NAMESPACES")]
        elif name == "editables.redirector":
            tables = [getattr(module.RedirectingFinder, "_redirections", {})]
        else:
            continue
        for table in tables:
            for key, value in table.items():
                table[key] = list(map(_moved, value)) if isinstance(value, list) else _moved(value)


def _share_environment():
    """Where the worktree's environment extends the system's, the system's pytest sees it too."""
    environment = os.environ.get("VIRTUAL_ENV", "")
    packages = os.path.join(environment, "lib", "python%d.%d" % sys.version_info[:2], "site-packages")
    if sys.prefix != sys.base_prefix or not _is_inside(packages, _WORKTREE) or not os.path.isdir(packages):
        return
    with open(os.path.join(environment, "pyvenv.cfg"), "rb") as settings:
        if b"include-system-site-packages = true" not in settings.read():
            return
    import site

    system = [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
    site.addsitedir(packages)
    sys.path.sort(key=system.__contains__)


def _run_shadowed():
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    spec = PathFinder.find_spec(__name__, sys.path)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


sys.path[:] = [path for path in sys.path if path != _HERE]
if sys.version_info[0] >= 3:
    _share_environment()
    if _PROJECT:
        _redirect()
    _run_shadowed()

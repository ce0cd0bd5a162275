"""A crawl project on disk, and the spiders in it."""

import importlib.util
import re
import sys
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType

from crawler import usercode
from crawler.errors import UsageError, suggestion
from crawler.spiders.base import Spider
lazy from crawler.spiders.site import site_spider


def find_root(start: Path | None = None) -> Path:
    """The nearest folder with a settings.toml, or else the working one. It becomes importable."""
    here = (start or Path.cwd()).resolve()
    root = next((f for f in (here, *here.parents) if (f / "settings.toml").is_file()), here)
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    return root


@dataclass
class Catalogue:
    spiders: dict[str, list[type[Spider]]] = field(default_factory=dict)
    broken: dict[Path, str] = field(default_factory=dict)  # files that fail to import, and why

    def add(self, path: Path, root: Path) -> None:
        try:
            module = _import(path, root)
        except (Exception, SystemExit) as error:
            self.broken[path] = f"{path.name} cannot be imported. {usercode.one_line(error)}"
            return
        for kind in dict.fromkeys(k for k in vars(module).values() if isinstance(k, type)):
            if (
                issubclass(kind, Spider)
                and kind.__module__ == module.__name__
                and vars(kind).get("name")
            ):
                self.spiders.setdefault(kind.name, []).append(kind)


def catalogue(root: Path) -> Catalogue:
    found = Catalogue()
    for path in sorted((root / "spiders").rglob("*.py")):
        if not any(part.startswith(".") for part in path.relative_to(root).parts):
            found.add(path, root)
    return found


def find_spider(root: Path, target: str) -> type[Spider]:
    """`target` is a spider's name, a .py file, or the URL of a site to crawl whole."""
    if re.match(r"https?://", target, re.I):
        return site_spider(target)
    if target.endswith(".py"):
        return _only_spider_in(Path(target).resolve(), root)
    found = catalogue(root)
    kinds = found.spiders.get(target, [])
    if len(kinds) == 1:
        return kinds[0]
    if kinds:
        places = " and ".join(f"{kind.__module__}.{kind.__name__}" for kind in kinds)
        raise UsageError(f"{places} are both named {target!r}. Rename one.")
    hint = suggestion(target, found.spiders)
    if not hint and "." in target:
        hint = f" To crawl that site, write https://{target}."
    elif not hint and not found.broken:
        hint = (
            " `crawler list` shows them all."
            if found.spiders
            else " `crawler init` starts a project."
        )
    missing = f"There is no spider named {target!r} in {root / 'spiders'}.{hint}"
    raise UsageError("\n".join([missing, *found.broken.values()]))


def _only_spider_in(path: Path, root: Path) -> type[Spider]:
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    found = Catalogue()
    found.add(path, root)
    kinds = [kind for kinds in found.spiders.values() for kind in kinds]
    if len(kinds) != 1:
        count = f"{path.name} must hold one Spider with a name, and it holds {len(kinds)}."
        raise UsageError(found.broken.get(path, count))
    return kinds[0]


def _import(path: Path, root: Path) -> ModuleType:
    """Under the name that its own project would import it by, since jobs store class names."""
    parts = (
        path.with_suffix("").relative_to(root).parts
        if path.is_relative_to(root / "spiders")
        else ()
    )
    if parts and not any("." in part for part in parts):
        return import_module(".".join(parts).removesuffix(".__init__"))
    sys.path.append(str(path.parent))
    name = f"spider_{path.stem.replace('.', '_')}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module

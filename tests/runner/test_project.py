import pytest

from crawler import UsageError
from crawler.runner.project import catalogue, find_root, find_spider


def spider(name):
    return f"from crawler import Spider\nclass Kind(Spider):\n    name = {name!r}\n"


def test_the_root_is_the_nearest_folder_with_settings(here):
    below = here.write("a/b/file", "").parent
    assert find_root(below) == below
    here.write("settings.toml", "")
    assert find_root(below) == here.root


def test_spiders_are_found_once_at_any_depth(here):
    here.write("spiders/a.py", spider("a"))
    here.write("spiders/deep/b-2.py", spider("b"))
    here.write("spiders/c.py", "from spiders.a import Kind\nclass Nameless(Kind): pass")
    here.write("spiders/.ipynb_checkpoints/a.py", spider("a"))
    found = catalogue(here.root)
    assert {name: len(kinds) for name, kinds in found.spiders.items()} == {"a": 1, "b": 1}


@pytest.mark.parametrize("source", ["\ndef broken(", "\n1 / 0", "\nraise SystemExit"])
def test_a_broken_file_stops_only_its_own_spiders(here, source):
    here.write("spiders/a.py", spider("a"))
    here.write("spiders/b.py", source)
    assert find_spider(here.root, "a").name == "a"
    with pytest.raises(UsageError, match=r"b\.py:2"):
        find_spider(here.root, "b")


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("twin", "spiders.a.Kind and spiders.b.Kind"),
        ("shop.example", "write https://shop.example"),
        ("gone.py", "There is no file"),
        ("empty.py", "it holds 0"),
        ("http://", "not a valid URL"),
    ],
)
def test_a_target_that_names_no_one_spider(here, target, said):
    here.write("spiders/a.py", spider("twin"))
    here.write("spiders/b.py", spider("twin"))
    here.write("empty.py", "")
    with pytest.raises(UsageError, match=said):
        find_spider(here.root, target)


def test_a_file_in_the_project_is_the_same_class_as_its_name(here):
    here.write("spiders/a.py", spider("a"))
    assert find_spider(here.root, "spiders/a.py") is find_spider(here.root, "a")

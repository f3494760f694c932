import re
from pathlib import Path


def test_the_tutorial_runs_as_written(tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text()
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert list(names["found"].labels) == ["coin"] * 12
    assert (tmp_path / "found.png").exists()

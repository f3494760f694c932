from studios import follow_tutorial


def test_the_tutorial_runs_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = follow_tutorial()
    assert list(names["found"].labels) == ["coin"] * 24
    assert (tmp_path / "found.png").exists()

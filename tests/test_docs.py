import re
import shlex

import pytest
from conftest import ROOT

from gin_jax.cli import cli
from gin_jax.cli.options import filter_set_options
from gin_jax.experiments.config import build_requests, read_config
from gin_jax.experiments.table_config import read_table

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [page for page in MANUAL if "```python" in page.read_text("utf-8")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_python_in_manual_runs_and_its_assertions_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    assert "assert" in code
    exec(compile(code, page.name, "exec", dont_inherit=True), {"__name__": "__main__"})


def list_runs(config, flags=None, rows=(), columns=()):
    config = read_config(config)
    return (
        read_table(config, flags or {}, rows, columns).picked
        if config.is_table
        else build_requests(config, flags or {})
    )


def test_commands_in_manual_and_configs_have_valid_flags_and_pick_something(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").mkdir()
    text = "".join(path.read_text("utf-8") for path in [*MANUAL, *(ROOT / "configs").rglob("*.toml")])
    commands = re.findall(r"^(?:# +)?gin-jax (.*?)(?:  .*| > .*)?$", text, re.MULTILINE)
    assert len(commands) > 20
    for name, *arguments in map(shlex.split, commands):
        flags = cli.commands[name].make_context(name, arguments).params
        if name in ("train", "eval"):
            config, rows, columns = flags.pop("config"), flags.pop("rows", ()), flags.pop("columns", ())
            assert list_runs(config, filter_set_options(flags), rows, columns)


def test_configs_in_manual_can_be_read(tmp_path):
    blocks = re.findall(r"```toml\n(.*?)```", "".join(page.read_text("utf-8") for page in MANUAL), re.DOTALL)
    assert blocks
    for block in blocks:
        (tmp_path / "config.toml").write_text(block, "utf-8")
        assert len(list_runs(str(tmp_path / "config.toml"))) > 1


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

import base64
import html
import re
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import tegva
from tegva.cli import main
from tegva.dataset.fields import arrays_of
from tegva.errors import InputError
from tegva.recipe import load_recipe, parse_overrides
from tegva.release.datasheet import FILES
from tegva.release.datasheet.rendering import escaped
from tegva.release.datasheet.variables import rebuild_command
from tegva.vocabulary import PUBLISHED
from tests.dataset.random_tables import random_tables, write_build
from tests.release.test_publishing import CREDITED

SECTIONS = ("Motivation", "Composition", "Collection process", "Preprocessing", "Uses", "Distribution", "Maintenance")
STATED = {
    "title": "R&D <b>set</b> #",
    "license": "CC-BY-4.0 | [see](x.html) ![](y.png)",
    "purpose": "1. <script>alert(1)</script> {{ 7 * 7 }}\n\n# *Zoë's* `a_b` _c_ &amp; \\",
}


@pytest.fixture(scope="module")
def written(stress_build, tmp_path_factory):
    dest = tmp_path_factory.mktemp("datasheet")
    return tegva.datasheet(stress_build, dest, authors=["- A <a@example.org>", "李 明"], sample=1, **STATED)


def read(path):
    return path.read_text(encoding="utf-8")


def test_it_has_gebrus_sections_the_checks_and_every_field(written):
    for text, heading in ((read(written.markdown), "\n## {}"), (read(written.page), '">{}')):
        assert all(heading.format(section) in text for section in SECTIONS)
        assert all(name in text for name in (*arrays_of(PUBLISHED), *CREDITED))
        assert all(result.name in text for result in written.checks.results)
    assert written.checks.ok
    assert re.search(r"`replay` \| passed \| [1-9]", read(written.markdown))


def test_its_figures_are_those_of_the_data(written, stress_build):
    data, text = tegva.open(stress_build), read(written.markdown)
    sizes = [len(split) for split in data.values()]
    assert "| Decisions | {} | {} | {} | {} |".format(*sizes, sum(sizes)) in text
    assert f"belief | {100 * tegva.stats(data)['dev.amb.belief.gather_optimal_share']:.1f} % [" in text
    assert data.manifest.content_hash in text
    assert "    tegva build OUT --recipe stress --set episodes=40\n" in text
    assert str(stress_build) not in text


def test_the_page_needs_no_other_file(written):
    page = read(written.page)
    addresses = re.findall(r'(?:src|href)="([^"]*)"', page)
    pictures = [base64.b64decode(address.partition(",")[2]) for address in addresses if address.startswith("data:")]
    assert sorted(pictures) == sorted(path.read_bytes() for path in written.page.parent.glob("*.svg"))
    assert [ElementTree.fromstring(picture).tag[-3:] for picture in pictures] == ["svg"] * 4
    assert all(address.startswith("data:") or f'id="{address[1:]}"' in page for address in addresses)


def test_the_users_text_stays_text(written):
    for page in (read(written.page), MarkdownIt().render(read(written.markdown))):  # the second one allows HTML
        blocks = [html.unescape(text) for text in re.findall(r"<(?:p|li|h1[^>]*)>([^<]*)</", page)]
        expected = [*STATED["purpose"].split("\n\n"), STATED["license"], f"Datasheet: {STATED['title']}"]
        assert {*expected, "- A <a@example.org>", "李 明"} <= set(blocks)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("\\`*_{}[]()<>#+-=.!|~&;:$ \n1aé", min_size=1).filter(str.strip))
def test_any_text_renders_as_itself(text):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(escaped(text))
    assert [token.type for token in tokens] == ["paragraph_open", "inline", "paragraph_close"]
    assert [(child.type, child.content) for child in tokens[1].children] == [("text", " ".join(text.split()))]


def test_the_command_rebuilds_the_recipe():
    recipe = load_recipe("stress", {"incidents.link": {"sensor:feeds": 1, "actuator:reactor": 2.5}, "horizon": 3600})
    words = shlex.split(rebuild_command(recipe, on_kernel=False))
    assert load_recipe(words[4], parse_overrides(words[6::2])) == recipe


def test_a_datasheet_is_replaced_only_on_request_and_by_the_same_bytes(written, stress_build, tmp_path):
    dest = shutil.copytree(written.page.parent, tmp_path / "again")
    with pytest.raises(InputError, match="--overwrite"):
        tegva.datasheet(stress_build, dest)
    tegva.datasheet(stress_build, dest, sample=0, overwrite=True)
    assert "Not stated." in read(dest / "DATASHEET.md")
    assert read(dest / "costs.svg") == read(written.page.with_name("costs.svg"))


@pytest.mark.filterwarnings("error")
def test_a_failed_check_is_written_down_and_exits_1(tmp_path, capsys):
    recipe = load_recipe("stress", {"episodes": 1, "replicates": 1})  # its train and val splits are empty, too
    write_build(tmp_path / "out", random_tables(recipe), recipe)
    next((tmp_path / "out" / "tables" / "wakeups").iterdir()).write_bytes(b"damaged")
    with pytest.raises(SystemExit, match="1"):
        main(["datasheet", str(tmp_path / "out"), str(tmp_path / "dest"), "--sample", "0", "--licence", "MIT"])
    assert "This build failed these checks: checksums" in read(tmp_path / "dest" / "DATASHEET.md")
    assert "--author, --purpose" in capsys.readouterr().err
    assert sorted(path.name for path in (tmp_path / "dest").iterdir()) == sorted(FILES)


@pytest.mark.long
@pytest.mark.parametrize("name", ["natural", "stress"])
def test_the_committed_datasheets_describe_todays_builds(name, full_builds):
    committed = read(Path(__file__).parents[2] / "datasheet" / name / "DATASHEET.md")
    assert tegva.open(full_builds[name]).manifest.content_hash in committed, "run scripts/upkeep/write_datasheets.py"


@pytest.mark.long
def test_it_describes_what_an_export_with_the_same_options_holds(stress_build, tmp_path):
    options = ["--set=costs.trip=500", "--temperature=2", "--where=backup=no", "--title=Mine", "--data-version=2.0.0"]
    main(["export", str(stress_build), str(tmp_path), "--format=parquet", *options])
    main(["datasheet", str(stress_build), str(tmp_path), "--sample=0", *options])
    text, figures = read(tmp_path / "DATASHEET.md"), tegva.stats(tmp_path)
    assert text.startswith("# Datasheet: Mine\n") and "- Version: 2.0.0\n" in text
    assert "only these episodes: backup=no. It is relabelled with costs.trip = 500, temperature = 2." in text
    assert f"The set holds {figures['all.decisions']} decisions" in text
    assert f"belief | {100 * figures['dev.amb.belief.gather_optimal_share']:.1f} % [" in text
    assert "| A trip, which ends the rollout | 500 |" in text
    assert "    tegva build OUT --recipe stress --set episodes=40\n" in text

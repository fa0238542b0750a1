"""The manual stays true to the code."""

import importlib
import json
import pkgutil
import re
import textwrap

import pytest
import yaml

from bridge_lab.generate.subcharts import SUBCHARTS
from bridge_lab.programs.checkout import ROOT, chart_directory
from bridge_lab.standin import gitlab
from bridge_shared.api import reasons
from bridge_shared.api.names import API_VERSION
from bridge_shared.charts.values import merge

PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
# These reasons are on their kind's own page, which its own tests keep complete.
ON_OTHER_PAGES = ("secrets", "siphon", "orbit", "addons", "checks")


def page(name):
    return PAGES[ROOT / f"docs/{name}.md"]


def in_first_cells(text):
    return set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`[^|]*)\|", text, re.MULTILINE))))


def test_every_reason_has_its_cure_and_no_cure_is_for_a_reason_that_is_gone():
    modules = [it.name for it in pkgutil.iter_modules(reasons.__path__) if it.name not in ON_OTHER_PAGES]
    on_call = {
        reason for it in modules for reason in importlib.import_module(f"{reasons.__name__}.{it}").Reason
    }

    assert in_first_cells(page("on-call")) == on_call


def test_every_rule_of_upgrades_names_a_test_that_exists():
    files = [*ROOT.glob("e2e/tests/**/test_*.py"), *ROOT.glob("packages/*/tests/**/test_*.py")]
    known = {name for path in files for name in (path.stem, *re.findall(r"def (test_\w+)", path.read_text()))}
    rows = re.findall(
        r"^\| .* \| (.*) \|$",
        page("contributing").partition("## Where the rules")[2].partition("\n## ")[0],
        re.MULTILINE,
    )[1:]

    assert len(rows) > 15
    for row in rows:
        named = set(re.findall(r"`(\w+)`", row))
        assert named
        assert named <= known


def anchors(text):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", text, flags=re.DOTALL), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", PAGES[path], flags=re.DOTALL)
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        file, _, anchor = link.partition("#")
        target = (path.parent / file).resolve() if file else path
        assert target.exists(), link
        assert not anchor or anchor in anchors(PAGES[target]), link


def test_the_readme_lists_every_page():
    assert [path.name for path in PAGES if f"({path.relative_to(ROOT)}" not in PAGES[ROOT / "README.md"]] == [
        "README.md"
    ]


EXAMPLES = [
    pytest.param(example, id=path.stem)
    for path, text in PAGES.items()
    for block in re.findall(r"```ya?ml\n(.*?)```", text, re.DOTALL)
    for example in yaml.safe_load_all(textwrap.dedent(block))
]
assert len(EXAMPLES) > 15


@pytest.mark.parametrize("example", EXAMPLES)
def test_every_example_is_accepted(cluster, module_namespace, example):
    """It is a resource, part of a GitLabCore, or values of Bridge's chart, whose schema is strict."""
    if example.keys() <= set(SUBCHARTS):
        rendered = cluster.helm("template", chart_directory(), "-f-", stdin=json.dumps(example))
        assert rendered != cluster.helm("template", chart_directory())
        return
    whole = {"apiVersion": API_VERSION, "kind": "GitLabCore", "metadata": {"name": "example"}}
    whole["spec"] = gitlab.minimal_spec({"type": "Latest", "major": 10})
    resource = example if "kind" in example else merge(whole, example)
    resource["metadata"]["namespace"] = module_namespace
    assert cluster.api.create(resource, module_namespace, dry_run=True, strict=True)["spec"]

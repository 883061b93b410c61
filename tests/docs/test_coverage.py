"""No block goes unrun without a reason, and what is not run is checked as far as it can be. This needs no stack."""

import importlib
import importlib.util
import re
import shlex
from pathlib import Path

import pytest
import typer
import yaml

from swarm.cli import app
from tests.deploy.tools import DEPLOY, output, program
from tests.docs.pages import CLAIMED, PAGES, ROOT, blocks, inline
from tests.docs.unrun import CANNOT_RUN, ELSEWHERE

UNRUN = [*ELSEWHERE, *CANNOT_RUN]


def scripts():
    """The shell blocks that are not run, and the commands in sentences and tables."""
    yield from (block.text for block in (sample.find() for sample in UNRUN) if block.language == "sh")
    yield from (span.content for page in PAGES for span in inline(page, "code_inline"))


def found(pattern):
    matches = {match for script in scripts() for match in re.findall(pattern, script.replace("\\\n", ""), re.MULTILINE)}
    assert matches, f"No page has {pattern} any more"
    return sorted(matches)


def test_every_block_is_run_or_has_a_reason():
    for file in Path(__file__).parent.glob("test_*.py"):
        importlib.import_module(f"tests.docs.{file.stem}")
    run, excused = {sample.find() for sample in CLAIMED}, {sample.find() for sample in UNRUN}
    left = [block for page in PAGES for block in blocks(page) if block not in run | excused]
    assert not left, f"Nothing runs {left}. Claim each with @runs in tests/docs, or give the reason in unrun.py."
    assert not run & excused


def test_the_tests_that_are_named_exist():
    for name in ELSEWHERE.values():
        file, test = name.split("::")
        assert f"def {test}(" in (ROOT / "tests" / file).read_text()


def test_scripts_are_valid_shell():
    for block in (sample.find() for sample in UNRUN):
        if block.language == "sh":
            output("bash", "-n", input=block.text)


def test_swarm_has_each_command_and_option():
    root = typer.main.get_command(app)
    for line in found(r"(?:^|(?<=console )|(?<=&& ))swarm ([^#&|\n]+)"):
        command, words = root, shlex.split(re.sub(r"[\[\]]", "", line))
        while hasattr(command, "get_command") and words and not words[0].startswith("-"):
            command = command.get_command(None, words.pop(0))
            assert command, f"swarm {line}"
        options = {
            "--help",
            *(option for parameter in command.params for option in [*parameter.opts, *parameter.secondary_opts]),
        }
        assert {word for word in words if re.match(r"--?[a-z]", word)} <= options, f"swarm {line}"


def test_modules_and_make_targets_exist():
    for module in found(r"python -m ([\w.]+)"):
        assert importlib.util.find_spec(module), module
    assert set(found(r"^make ([\w-]+)")) <= set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M))


def test_dockerfiles_build_arguments_and_compose_services_exist():
    for file, arguments in found(r"docker build -f \S*deploy/(\S+)(.*)"):
        declared = re.findall(r"^ARG (\w+)", (DEPLOY / file).read_text(), re.MULTILINE)
        assert set(re.findall(r"--build-arg (\w+)", arguments)) <= set(declared)
    services = yaml.safe_load((DEPLOY / "compose" / "compose.yaml").read_text())["services"]
    assert set(found(r"docker compose run .*?(\w+) swarm ")) <= set(services)


def test_helm_renders_each_release_with_the_objects_that_kubectl_names(checkout):
    checkout.env["IMAGE"] = "roach-swarm:1"
    commands = [f"{program('helm')} template {rest}" for rest in found(r"^helm install (\w+ deploy/helm .*)")]
    documents = [each for text in checkout.type(*commands) for each in yaml.safe_load_all(text) if each]
    objects = {f"{each['kind'].lower()}/{each['metadata']['name']}" for each in documents}
    assert set(found(r"kubectl .*?\b((?:deployment|service|cronjob)/[\w-]+)")) <= objects


def test_the_secrets_are_made_as_printed(checkout):
    for command in found(r"^\(umask .*new-secrets.*\)"):
        checkout.type(f"(cd deploy/compose; {command})" if "../" in command else command)
    files = list(checkout.folder.rglob("secrets.env"))
    assert [(file.stat().st_mode & 0o777, "SWARM_SECRET_KEY=" in file.read_text()) for file in files] == [
        (0o600, True)
    ] * 2


@pytest.mark.parametrize("page", ["README.md", "CHANGELOG.md"])
def test_the_front_pages_links_lead_somewhere(page):
    for link in (token.attrs["href"] for token in inline(page, "link_open")):
        file, _, anchor = link.partition("#")
        if "://" not in link:
            headings = re.findall(r"^#+ (.+)", (ROOT / (file or page)).read_text().lower(), re.MULTILINE)
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], link

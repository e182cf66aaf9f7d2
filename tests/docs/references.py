"""Checks that the links, files, names and make targets that a page mentions exist."""

import functools
import re

from markdown import ROOT, Page

FOLDERS = ("include", "src", "examples", "tests", "docs", "pkgconfig", ".ci")


@functools.cache
def tree():
    return [path for folder in FOLDERS for path in (ROOT / folder, *(ROOT / folder).rglob("*"))]


def text_of(*suffixes):
    return "\n".join(path.read_text(encoding="utf-8") for path in tree() if path.suffix in suffixes)


@functools.cache
def names():
    code = text_of(".c", ".h", ".hpp", ".f90", ".map", ".sh")
    return set(re.findall(r"\b(?:gdnn|GDNN)_\w+", code))


@functools.cache
def targets():
    rules = re.findall(r"^([^\s#:=][^:=\n]*):(?!=)", (ROOT / "Makefile").read_text() + text_of(".mk"), re.M)
    return {target.replace("$(BUILD)", "build") for rule in rules for target in rule.split()}


def broken_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.prose):
        file, _, anchor = link.partition("#")
        path = page.path.parent / file if file else page.path
        if not path.exists():
            yield link, "there is no such file"
        elif anchor:
            headings = re.findall(r"^#+ (.*)", Page(path).prose, re.MULTILINE)
            if anchor not in (
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ):
                yield link, "there is no such heading"


def missing_files(page):
    """A path may leave out its first folders, as `net/plan.c` does. One with capitals is a placeholder."""
    for path in re.findall(r"(?<![\w/.$)])(?:[a-z][\w-]*|\.ci)/[\w./-]*", page.text):
        path = path.rstrip("./")
        is_ours = path.islower() and (path.split("/")[0] in FOLDERS or path.endswith((".c", ".h")))
        if is_ours and not any(f"{known}/".endswith(f"/{path}/") for known in tree()):
            yield path, "there is no such file"


def unknown_names(page):
    for name in re.findall(r"\b(?:gdnn|GDNN)_\w+", page.text):
        if name not in names():
            yield name, "the code has no such name"


def unknown_targets(page):
    shell = "\n".join(re.sub("#.*", "", block.code) for block in page.blocks if block.language == "sh")
    commands = re.findall(r"`make ([^`]*)`", page.prose) + re.findall(r"\bmake ([^&\n]*)", shell)
    for command in commands:
        for word in re.sub(r'"[^"]*"', "", command).split():
            script = ROOT / "tests/hosts" / (word.removeprefix("test-hosts-") + ".sh")
            if re.fullmatch(r"[a-z][a-z/-]*", word) and word not in targets() and not script.exists():
                yield word, "make has no such target"


def check_references(page):
    """Gives a line for each one that is wrong."""
    return [
        f"{page.path}:{page.line_of(what)}: {what}: {problem}"
        for check in (broken_links, missing_files, unknown_names, unknown_targets)
        for what, problem in check(page)
    ]

"""check.py [TEXT...]: runs the code in each page of the manual whose name holds a TEXT, against the gdnn that
pkg-config finds, and checks what the page refers to. README.md, beside this file, has the rules."""

import contextlib
import sys
import tempfile
from pathlib import Path

from markdown import ROOT, Fault, Page
from programs import run_blocks
from references import check_references

HIDDEN = ROOT / "tests/docs/hidden"
# Pages whose C blocks, in order, are an example.
COPIES = {"README.md": "examples/xor.c", "getting-started.md": "examples/classifier.c"}

# Each of these pages must be refused, in these words, or a pass would mean nothing.
FAULTY_PAGES = {
    "```c\ngdnn_dense(ctx, 1, 2);\n```": "faulty.md:2",
    "```c\ngdnn_dense(ctx, -1, 2, NULL);\n```": "faulty.md:2: gdnn_dense failed",
    "```c\ngdnn_optimizer_step(adam); /* GDNN_NOT_FINITE */\n```": "gdnn_optimizer_step failed",
    "```c\nstatic void never_called(void) {}\n```": "unused-function",
    "```c\nreturn 0;\n```": "before its last block",
    '```c\nputs("1");\n```\n```output\n2\n```': "printed this instead",
    "```python\nassert False\n```": "AssertionError",
    "```\ngdnn_relu(ctx);\n```": "must name its language",
    "```go\n```": "nothing runs",
    "[a](absent.md)": "no such file",
    "# A b\n[a](#a-c)": "no such heading",
    "`net/absent.c`": "no such file",
    "`gdnn_absent`": "no such name",
    "`make absent`": "no such target",
}


def with_hidden_blocks(page):
    before, after = [], []
    if (HIDDEN / page.path.name).exists():
        hidden = Page(HIDDEN / page.path.name)
        for block in hidden.blocks:
            (before if block.line <= hidden.line_of("# After") else after).append(block)
    code = [block.code for block in page.blocks + before if block.language == "c"]
    if code and not any("int main(" in text for text in code):
        before = Page(HIDDEN / "common.md").blocks + before
    return before + page.blocks + after


def check_copy(page, example):
    code = "".join(block.code for block in page.blocks if block.language == "c")
    if code.split() != (ROOT / example).read_text(encoding="utf-8").split():
        raise Fault(f"{page.path}: its C blocks differ from {example}")


def faults_of(path):
    faults = []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        try:
            page = Page(path)
            faults += check_references(page)
            if path.name in COPIES:
                check_copy(page, COPIES[path.name])
            run_blocks(with_hidden_blocks(page))
        except Fault as fault:
            faults.append(str(fault))
    return "\n".join(faults)


def check_the_checker():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "faulty.md"
        for text, words in FAULTY_PAGES.items():
            path.write_text(text + "\n")
            if words not in (faults := faults_of(path)):
                sys.exit(f"This page should be refused with '{words}':\n{text}\n{faults}")


def main(wanted):
    if not wanted:
        check_the_checker()
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    pages = [path for path in pages if not wanted or any(text in path.name for text in wanted)]
    faulty = 0
    for path in pages:
        if faults := faults_of(path):
            print(faults, flush=True)
            faulty += 1
    print(f"docs: {len(pages)} pages, {faulty} with faults")
    return 1 if faulty or not pages else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

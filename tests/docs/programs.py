"""Joins a page's blocks of one language into a program, and runs it in the current folder."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from markdown import ROOT, Fault

HEADER = (ROOT / "include/gdnn.h").read_text(encoding="utf-8")
STATUSES = re.findall(r"(GDNN_\w+) =", re.search(r"enum gdnn_status_code \{.*?\};", HEADER, re.DOTALL)[0])
WARNINGS = "-pedantic -Wall -Wextra -Werror -Wno-unused-parameter -Wno-unused-variable"
WARNINGS += " -Wno-unused-but-set-variable -Wno-missing-field-initializers"
END = "the last block has run"


def shell(command):
    result = subprocess.run(
        ["sh", "-ec", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if result.returncode:
        raise Fault(f"{result.stdout}{command}: ended with status {result.returncode}")
    return result.stdout


def run_to_end(command):
    output = shell(command)
    if END not in output:
        raise Fault(f"{output}{command}: ended before its last block")
    return output


def located(block):
    return f'#line {block.line} "{block.path}"\n{block.code}'


def is_definition(block):
    return re.search(r"^(#include|typedef |(static \w|int main)[^=;]*\) (try )?\{)", block.code, re.MULTILINE)


def checked_calls():
    """Macros that stop the program when any call of the header fails."""
    text = '#include "checked.h"\n'
    for name in re.findall(r"^gdnn_status (gdnn_(?!error_)\w+)\(", HEADER, re.MULTILINE):
        text += f"#define {name}(...) CHECKED_STATUS({name}, __VA_ARGS__)\n"
    for handle, name in re.findall(r"^(gdnn_\w+) \*(gdnn_\w+)\(", HEADER, re.MULTILINE):
        text += f"#define {name}(...) CHECKED_HANDLE({handle}, {name}, __VA_ARGS__)\n"
    return text


def allowing(block):
    """A block's calls may give the statuses that it names."""
    named = " | ".join(f"1 << {status}" for status in STATUSES if status == "GDNN_OK" or status in block.code)
    return f"#undef ALLOWED\n#define ALLOWED ({named})\n{located(block)}"


def joined(blocks, show):
    """Definitions first. Then statements, each block in a scope inside that of the one before."""
    statements = [block for block in blocks if not is_definition(block)]
    text = "".join(show(block) for block in blocks if is_definition(block))
    if "int main(" in text:
        if statements:
            raise statements[0].fault("a page with a main() can have no loose statements")
        return text, shell
    body = "".join("{\n" + show(block) for block in statements)
    return f'{text}int main(void) {{\n{body}puts("{END}");\n{"}" * len(statements)}\n}}\n', run_to_end


def run_c(blocks):
    text, run = joined(blocks, allowing)
    Path("page.c").write_text(checked_calls() + text)
    flags = "$(pkg-config --cflags --libs gdnn) -lm -pthread"
    if "gdnn_mpi.h" in text:
        flags += f" -I'{ROOT}/examples/mpi' $(pkg-config --cflags --libs mpi-c)"
    shell(f"${{CC:-cc}} -std=c11 -D_XOPEN_SOURCE=700 {WARNINGS} -I'{ROOT}/tests/docs' page.c {flags} -o page")
    return run("./page")


def run_cpp(blocks):
    text, run = joined(blocks, located)
    Path("page.cpp").write_text("#include <cstdio>\n" + text)
    flags = f"-I'{ROOT}/examples/cpp' $(pkg-config --cflags --libs gdnn)"
    shell(f"${{CXX:-c++}} -std=c++17 {WARNINGS} page.cpp {flags} -o page")
    return run("./page")


def run_python(blocks):
    text = "".join(block.code for block in blocks)
    Path("page.py").write_text(f"{text}print({END!r})\n")
    python = os.environ["TORCH_PYTHON"] if "torch" in text else sys.executable
    return run_to_end(f"PYTHONPATH='{ROOT}/examples/python' '{python}' -B page.py")


def run_cmake(blocks):
    Path("CMakeLists.txt").write_text("".join(block.code for block in blocks))
    shell('cmake -B cmake -DCMAKE_PREFIX_PATH="$(pkg-config --variable=prefix gdnn)" && cmake --build cmake')
    return shell("cmake/host")


def run_shell(blocks):
    """Most commands install, fetch or time something, so they run only after a hidden block."""
    Path("page.sh").write_text("".join(block.code for block in blocks) + f"echo {END}\n")
    if any(block.path.parent.name == "hidden" for block in blocks):
        return run_to_end(f"ROOT='{ROOT}' bash -e page.sh")
    return shell("bash -n page.sh")


def parse_json(blocks):
    for block in blocks:
        try:
            json.loads(block.code)
        except ValueError as error:
            raise block.fault(error) from None
    return ""


# In the order in which they run, so that Python can read a file that C wrote.
RUNNERS = {
    "c": run_c,
    "cpp": run_cpp,
    "python": run_python,
    "cmake": run_cmake,
    "sh": run_shell,
    "json": parse_json,
}


def run_blocks(blocks):
    for block in blocks:
        if block.language in ("", "text"):
            if re.search(r"gdnn_\w+\(", block.code):
                raise block.fault("a block of code must name its language")
        elif block.language not in (*RUNNERS, "output"):
            raise block.fault(f"nothing runs blocks of {block.language}")
    printed = ""
    for language, run in RUNNERS.items():
        if chosen := [block for block in blocks if block.language == language]:
            printed += run(chosen)
    for block in blocks:
        if block.language == "output" and block.code not in printed:
            raise block.fault(f"the page's code printed this instead:\n{printed}")

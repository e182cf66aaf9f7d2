"""report.py FOLDER LINES BRANCHES: prints the coverage of src/, and fails under those percentages.

A kernel is compiled for each instruction set, and an inline function for each file that includes it. Here a
line or a branch counts once, and is reached if any copy reached it. A macro's branches count at each use.
"""

import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path


def export(folder, form):
    command = ["llvm-cov", "export", f"-format={form}", f"-instr-profile={folder}/counts", "-skip-expansions"]
    return subprocess.check_output([*command, f"{folder}/lib/libgdnn.so"], text=True)


def read_lines(folder):
    """Gives {(file, line): reached}."""
    lines = {}
    for record in export(folder, "lcov").splitlines():
        kind, _, value = record.partition(":")
        if kind == "SF":
            file, source = os.path.relpath(value), Path(value).read_text().splitlines()
        elif kind == "DA":
            line, count = map(int, value.split(","))
            if not source[line - 1].startswith("#"):
                lines[file, line] = count > 0
    return lines


def read_branches(folder):
    """Gives {(file, line, columns and places within macros, outcome): reached}."""
    branches = defaultdict(bool)
    for function in json.loads(export(folder, "text"))["data"][0]["functions"]:
        uses = {region[6]: (region[5], region[:4]) for region in function["regions"] if region[7] == 1}
        for *place, true, false, text, _, _ in function["branches"]:
            while text in uses:
                text, use = uses[text]
                place = use + place
            key = os.path.relpath(function["filenames"][text]), place[0], tuple(place[1:])
            branches[(*key, "true")] |= true > 0
            branches[(*key, "false")] |= false > 0
    return branches


def percent(reached, prefix):
    chosen = [hit for key, hit in reached.items() if key[0].startswith(prefix)]
    return 100 * sum(chosen) / len(chosen) if chosen else 100, len(chosen)


def row(prefix, lines, branches):
    return "{:32} lines {:5.1f}% of {:<6} branches {:5.1f}% of {}".format(
        prefix, *percent(lines, prefix), *percent(branches, prefix)
    )


def list_missed(lines, branches):
    notes = defaultdict(lambda: defaultdict(list))
    for (file, line, columns, outcome), hit in sorted(branches.items()):
        if not hit and lines.get((file, line), True):
            notes[file][line].append(f"column {columns[0]} never {outcome}")
    for (file, line), hit in lines.items():
        if not hit:
            notes[file][line].append("never run")
    for file in sorted(notes):
        yield row(file, lines, branches)
        source = Path(file).read_text().splitlines()
        for line, missed in sorted(notes[file].items()):
            yield f"{file}:{line}: {', '.join(dict.fromkeys(missed))}: {source[line - 1].strip()}"


def main(folder, least_lines, least_branches):
    lines, branches = read_lines(folder), read_branches(folder)
    for prefix in [*sorted({os.path.dirname(file) + "/" for file, _ in lines}), "src/"]:
        print(row(prefix, lines, branches))
    Path(folder, "missed.txt").write_text("".join(f"{text}\n" for text in list_missed(lines, branches)))
    print(f"What was missed is in {folder}/missed.txt")
    if percent(lines, "src/")[0] < float(least_lines) or percent(branches, "src/")[0] < float(least_branches):
        sys.exit(f"Coverage must reach {least_lines}% of lines and {least_branches}% of branches.")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Splits a Markdown file into its prose and its fenced blocks."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FENCE = re.compile(r"^ *```(\S*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


class Fault(Exception):
    """Something in the manual is wrong."""


@dataclass
class Block:
    path: Path
    line: int
    language: str
    code: str

    def fault(self, problem):
        return Fault(f"{self.path}:{self.line}: {problem}")


class Page:
    def __init__(self, path):
        self.path = path
        self.text = path.read_text(encoding="utf-8")
        self.prose = FENCE.sub("", self.text)
        self.blocks = [
            Block(path, self.text.count("\n", 0, match.start(2)) + 1, match[1], textwrap.dedent(match[2]))
            for match in FENCE.finditer(self.text)
        ]
        if "```" in self.prose or "~~~" in self.prose or re.search(r"\n\n {4}.*gdnn_\w+\(", self.prose):
            raise Fault(f"{path}: has code outside a pair of ``` fences, the first with only a language")

    def line_of(self, text):
        """The number of the first line that holds `text`, or of the one past the last."""
        return self.text.partition(text)[0].count("\n") + 1

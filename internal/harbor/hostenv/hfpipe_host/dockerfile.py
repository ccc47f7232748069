"""The two things that the host environment takes from a Dockerfile: ENV and WORKDIR."""

import copy
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*\""""
VARIABLE = r"\$(?:(\w+)|\{(\w+)(?::([-+])((?:\$\{\w+\}|[^}])*))?\})"


@dataclass
class Image:
    env: dict[str, str]
    workdir: str | None = None


def read(path: Path, base: dict[str, str]) -> Image:
    """Return the last stage, as if every image from a registry had the variables in base."""
    lines = path.read_text("utf-8-sig", "replace").splitlines() if path.is_file() else []
    text = re.sub(r"\\[ \t]*\n", "", "\n".join(line for line in lines if line.strip() and not line.lstrip().startswith("#")))
    image, stages = Image(dict(base)), dict[str, Image]()
    arguments = defaults = dict[str, str]()  # those before the first FROM are defaults for every stage
    for instruction, rest in re.findall(r"(?im)^[ \t]*(FROM|WORKDIR|ENV|ARG)[ \t]+(.*\S)", text):
        known, words = arguments | image.env, re.findall(rf"(?:{QUOTED}|\\.|\S)+", rest)
        pairs = [word.partition("=") for word in words]
        match instruction.upper():
            case "FROM":
                parent, *alias = [expand(word, defaults).lower() for word in words if not word.startswith("--")]
                image, arguments = copy.deepcopy(stages.get(parent, Image(base))), {}
                stages.update(dict.fromkeys(alias[1:], image))
            case "WORKDIR":
                image.workdir = str(PurePosixPath(image.workdir or "/", expand(rest, known)))
            case "ARG":
                arguments.update({name: expand(value, known) if given else defaults.get(name, "") for name, given, value in pairs})
            case "ENV" if "=" in words[0]:
                image.env.update({name: expand(value, known) for name, _, value in pairs})
            case "ENV":
                image.env[words[0]] = expand(rest.removeprefix(words[0]).lstrip(), known)
    return image


def expand(word: str, known: dict[str, str], escapable: str = ".") -> str:
    """Remove quotes and backslashes and fill in variables, as a shell does."""

    def replace(match: re.Match[str]) -> str:
        escaped, bare, braced, operator, alternative = match.groups()
        if match[0].startswith("'"):
            return match[0][1:-1]
        if match[0].startswith('"'):
            return expand(match[0][1:-1], known, escapable=r'["$\\]')
        value = escaped or known.get(bare or braced, "")
        return expand(alternative, known) if operator == ("+" if value else "-") else value

    return re.sub(rf"\\({escapable})|{VARIABLE}" + (f"|{QUOTED}" if escapable == "." else ""), replace, word)

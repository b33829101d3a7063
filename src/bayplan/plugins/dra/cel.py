"""Device selectors. The interpreter is an extra, and this is the only place that imports it."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable
from functools import cache, lru_cache
from typing import Any

from bayplan.model.dra import Attribute, Device
from bayplan.plugins.dra import cel_library
from bayplan.plugins.dra.cel_library import Function

NOT_INSTALLED = "CEL is not installed"

LONGEST = 10 * 1024  # the API server's limit on an expression
# The interpreter stops an evaluation at 10,000 turns of its loops. A step is one token in one such turn.
MOST_STEPS = 1_000_000  # for one device
FREE_STEPS = 2_000  # for each device
MOST_STEPS_IN_ALL = 20_000_000  # beyond the free ones, over all devices
MOST_GROWTH = 1_000  # of a value that is added to itself through `cel.bind`

_MOST_ANSWERS = 100_000
_MOST_DOMAINS = 32
_LONGEST_MESSAGE = 300

_EXTENSIONS = """
extensions:
- {name: strings, version: 2}
- name: lists
- name: sets
- name: bindings
- name: optional
- name: two-var-comprehensions
"""
_TOKEN = re.compile(
    r"""//[^\n]*|\s+
    |[bB]?[rR](?:\"\"\".*?\"\"\"|'''.*?'''|"[^"\n]*"|'[^'\n]*')
    |[bB]?(?:\"\"\"(?:\\.|[^\\])*?\"\"\"|'''(?:\\.|[^\\])*?'''|"(?:\\.|[^\\"\n])*"|'(?:\\.|[^\\'\n])*')
    |\w+|.""",
    re.VERBOSE | re.DOTALL,
)
_LOOPS = "all exists exists_one existsOne map filter sortBy transformList transformMap transformMapEntry"
_REWRITES = {
    **{name: f"metered_().{name}" for name in _LOOPS.split()},
    **{name: f"{name}_" for name in ("indexOf", "lastIndexOf", "replace", "join", "range")},
}
_READS = re.compile(
    r"device \. (?:driver|allowMultipleAllocations"
    r"""|(?:attributes|capacity) \[ ["']([\w.-]+)["'] \] (?:\. (?:\? )?(\w+)\b(?! \()|\[ ["'](\w+)["'] \]))"""
)
_NO_KEY = re.compile(r'Key not found in map : "(.*)"')
_MIXED_NUMBERS = re.compile(r"overload for '_[<>]=?_' applied to '\((?:u?int|double), (?:u?int|double)\)'")
_NOISE = re.compile(r"^(?:[A-Z_]+: )+(?:<input>:)?| \(in container ''\)| \[[A-Z_]+\]$")
_TOO_COSTLY = "it costs too much"


class _Meter:
    """How many more turns of its loops the running evaluation may take."""

    turns = 0

    def charge(self, turns: int) -> None:
        self.turns -= turns
        if self.turns < 0:
            raise ValueError(_TOO_COSTLY)

    def loop(self, items: Any) -> Any:
        self.charge(len(items) + len(str(items)) // 1000)
        return items

    def count_to(self, size: int) -> list[int]:
        self.charge(max(0, size))
        return list(range(size))


_meter = _Meter()


@cache
def _environment() -> Any:
    """None if the interpreter is not installed."""
    try:
        from cel_expr_python import cel
    except ImportError:
        return None

    # Python's own regular expressions can take exponential time, so the interpreter's RE2 marks the matches.
    marking = cel.NewEnv(config=cel.NewEnvConfigFromYaml("extensions: [{name: optional}, {name: regex}]"))
    mark = marking.compile(r"regex.replace(text, pattern, '\x00\\0\x00')", disable_check=True)

    def find_all(text: str, pattern: str) -> list[str]:
        marked = mark.eval(data={"text": text, "pattern": pattern})
        if marked.type() != cel.Type.STRING:
            raise ValueError(f"{pattern!r} is not a regular expression")
        return str(marked.value()).split("\0")[1::2]

    overloads: dict[str, list[Any]] = {}
    for name, parameters, result, run in (
        *cel_library.functions(find_all),
        Function(".metered_", "list", "dyn", _meter.loop),
        Function(".metered_", "map", "dyn", _meter.loop),
        Function("lists.range_", "int", "list", _meter.count_to),
    ):
        returned, *taken = (getattr(cel.Type, word.upper()) for word in (result, *parameters.split()))
        overload = cel.Overload(f"{name}({parameters})", returned, taken, is_member=name[0] == ".", impl=run)
        overloads.setdefault(name.lstrip("."), []).append(overload)
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(_EXTENSIONS),
        variables={"device": cel.Type.Map(cel.Type.STRING, cel.Type.DYN)},
        functions=[cel.FunctionDecl(name, each) for name, each in overloads.items()],
    )


class _Selector:
    def __init__(self, expression: str) -> None:
        self.problem = ""
        self._answers: dict[Hashable, bool | str] = {}
        self._steps_left = MOST_STEPS_IN_ALL
        if len(expression) > LONGEST:
            self.problem = f"does not compile: it is longer than {LONGEST:,} characters"
            return
        tokens = [token for token in _TOKEN.findall(expression) if not token.isspace() and not token.startswith("//")]
        self._size = max(1, len(tokens))
        reads = _READS.findall(" ".join(tokens))
        # Devices that agree in all that it names get one answer, whatever their serial numbers.
        self._names = [f"{domain}/{dotted or indexed}" for domain, dotted, indexed in reads if domain]
        self._reads_more = len(reads) != tokens.count("device")
        if not (environment := _environment()):
            self.problem = NOT_INSTALLED
        elif _growth(tokens) > MOST_GROWTH:
            self.problem = f"is refused: {_TOO_COSTLY}"
        else:
            try:
                self._program = _compile(environment, expression, tokens)
            except (RuntimeError, ValueError) as error:
                self.problem = f"does not compile: {_brief(str(error))}"

    def judge(self, device: Device) -> bool | str:
        if self.problem:
            return self.problem
        attributes, capacity = device.attributes, device.capacity
        names = (*attributes, *capacity) if self._reads_more else self._names
        look = (device.id[0], device.shareable, *[(name, attributes.get(name), capacity.get(name)) for name in names])
        if (answer := self._answers.get(look)) is None:
            if len(self._answers) >= _MOST_ANSWERS:
                self._answers.clear()
            answer = self._answers[look] = self._evaluate(device)
        return answer

    def _evaluate(self, device: Device) -> bool | str:
        _meter.turns = allowed = min(MOST_STEPS, FREE_STEPS + self._steps_left) // self._size
        try:
            answer = self._run(_variable(device))
        except RuntimeError as error:
            answer = f"fails: {_TOO_COSTLY if 'budget' in str(error) else _brief(str(error))}"
        spent = (allowed - _meter.turns) * self._size
        self._steps_left = max(0, self._steps_left - max(0, spent - FREE_STEPS))
        return f"fails: {_TOO_COSTLY}" if _meter.turns < 0 else answer

    def _run(self, device: dict[str, Any]) -> bool | str:
        """In Kubernetes an unknown domain is an empty map. Here that is added once it has been missed."""
        tried: set[str] = set()
        while True:
            result = self._program.eval(data={"device": device})
            kind = result.type().name()
            if kind != "ERROR":
                return bool(result.value()) if kind == "BOOL" else f"fails: it gives {kind.lower()}, not true or false"
            if not (missed := _NO_KEY.search(result.value())):
                return f"fails: {_brief(result.value())}"
            if (key := missed[1]) in tried or len(tried) == _MOST_DOMAINS:
                return f"fails: {_brief(f'no such key: {key}')}"
            tried.add(key)
            device["attributes"].setdefault(key, {})
            device["capacity"].setdefault(key, {})


def _compile(environment: Any, expression: str, tokens: list[str]) -> Any:
    words = iter(zip(["", *tokens], [*tokens[1:], ""], strict=False))

    def rewritten(found: re.Match[str]) -> str:
        token = found[0]
        if token.isspace() or token.startswith("//"):
            return token
        return _REWRITES.get(token, token) if next(words) == (".", "(") else token

    source = _TOKEN.sub(rewritten, expression)
    try:
        program = environment.compile(source)
    except RuntimeError as error:
        # Kubernetes lets 1 < 1.5 pass. The interpreter can compare them too, and only its checker objects.
        if not _MIXED_NUMBERS.search(str(error)):
            raise
        return environment.compile(source, disable_check=True)
    if (kind := program.return_type().name()) not in ("BOOL", "DYN"):
        raise ValueError(f"it gives {kind.lower()}, not true or false")
    return program


def _growth(tokens: list[str]) -> int:
    bare = ["", *(token for token in tokens if token not in "()"), ""]
    bound = [bare[at + 1] for at, token in enumerate(bare) if token == "bind"]
    added = Counter(token for at, token in enumerate(bare[1:-1], 1) if "+" in (bare[at - 1], bare[at + 1]))
    return math.prod(added[name] or 1 for name in bound)


def _brief(message: str) -> str:
    line = _NOISE.sub("", message.partition("\n")[0])
    return "".join(letter if letter.isprintable() else "?" for letter in line[:_LONGEST_MESSAGE])


def _variable(device: Device) -> dict[str, Any]:
    def by_domain(values: Iterable[tuple[str, object]]) -> dict[str, dict[str, object]]:
        domains: dict[str, dict[str, object]] = {}
        for name, value in values:
            domain, _, own = name.partition("/")
            domains.setdefault(domain, {})[own] = value
        return domains

    return {
        "driver": device.id[0],
        "allowMultipleAllocations": device.shareable,
        "attributes": by_domain((name, _plain(each)) for name, each in device.attributes.items()),
        "capacity": by_domain((name, cel_library.quantity(each.value)) for name, each in device.capacity.items()),
    }


def _plain(attribute: Attribute) -> object:
    values = [cel_library.version(str(each)) if attribute.type == "version" else each for each in attribute.values]
    return values if attribute.is_list else values[0]


_selector = lru_cache(maxsize=1024)(_Selector)


def problem_with(expressions: Iterable[str]) -> str:
    """What is wrong with one of the selectors on any device, worded to follow "a selector ..."."""
    return next(filter(None, (_selector(expression).problem for expression in expressions)), "")


def judge(expressions: Iterable[str], device: Device) -> bool | str:
    """Whether all the selectors match the device, or else an error as `problem_with` words one."""
    for expression in expressions:
        if (answer := _selector(expression).judge(device)) is not True:
            return answer
    return True

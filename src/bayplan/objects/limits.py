"""How much input is read before it is refused. docs/limits.md states these."""

MIB = 2**20

LARGEST_FILE = 4096 * MIB
LARGEST_OBJECT = 16 * MIB  # etcd stores 1.5 MiB by default
DEEPEST = 200

# A file's YAML aliases may stand for this much text, plus this many times the file's own size.
ALIAS_ALLOWANCE = 16 * MIB
ALIAS_FACTOR = 100

OBJECT_TOO_LARGE = f"an object is larger than the limit of {LARGEST_OBJECT // MIB} MiB"
TOO_DEEP = f"values are nested deeper than the limit of {DEEPEST} levels"


class UnreadableError(Exception):
    """Text that is malformed, or past a limit."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line

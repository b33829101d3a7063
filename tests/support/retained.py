"""What an object still keeps alive."""

import gc
import types
from collections import deque

_SHARED = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType)


def _parts(value):
    """With what the cycle collector leaves out: the fields of untracked structs, and the keys of some dicts."""
    if fields := getattr(type(value), "__struct_fields__", None):
        return [(field, getattr(value, field)) for field in fields]
    if isinstance(value, dict):
        return [("[]", part) for pair in value.items() for part in pair]
    slots = (name for each in type(value).__mro__ for name in getattr(each, "__slots__", ()) if name[:2] != "__")
    named = [(name, getattr(value, name, None)) for name in (*slots, *getattr(value, "__dict__", ()))]
    return named or [("[]", part) for part in gc.get_referents(value)]


def mentions(root, words, *, beyond=()):
    """The paths by which `root` reaches text with one of the words, without going through those `beyond`."""
    seen, found = {id(each): each for each in (root, *beyond)}, set()
    frontier = deque([(root, "")])
    while frontier:
        value, path = frontier.popleft()
        if isinstance(value, str | bytes):
            if any(word in str(value) for word in words):
                found.add(path)
        elif not isinstance(value, _SHARED):
            for name, part in _parts(value):
                if id(part) not in seen:
                    seen[id(part)] = part
                    frontier.append((part, f"{path}.{name}"))
    return sorted(found)

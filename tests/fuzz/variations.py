"""Seeds that differ from a sound file in whole fields, which changes of bytes seldom make."""

import copy
import json
import struct

import gguf
import jinja2.defaults
import numpy as np

VALUES = [
    *(0, 1, 2, 3, 62, 256, -1, 2**31, 2**40, 0.5, 1e-9, 1e30, True, False),
    *("", "a", " ", "a b", "\u2581", "<0x0A>", "x" * 300, "none", "linear", "yarn", "longrope"),
    *([], [0], [1, 2], [0.5, 2.0], [True], ["a"], ["a", "b"], ["a b", "a"]),
]
NUMBER_CODES = {"B": 0, "b": 1, "H": 2, "h": 3, "I": 4, "i": 5, "f": 6, "Q": 10, "q": 11, "d": 12}
KEY_GROUPS = ["General", "LLM", "Attention", "Rope", "Split", "Tokenizer"]
OPTIONAL_TENSORS = [
    *("output.weight", "rope_freqs.weight", "blk.0.attn_q.bias", "token_embd.weight"),
    *("rope_factors_long.weight", "rope_factors_short.weight"),
]


def gguf_text(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def gguf_value(value, dice):
    """Numbers get any type that can hold them."""
    items = value if isinstance(value, list) else [value]
    if items and isinstance(items[0], str):
        code, body = 8, b"".join(map(gguf_text, items))
    elif items and isinstance(items[0], bool):
        code, body = 7, bytes(items)
    else:
        letters = "fd" if items and isinstance(items[0], float) else "BbHhIiQq"
        letter = dice.choice(letters)
        try:
            body = struct.pack(f"<{len(items)}{letter}", *items)
        except struct.error:
            letter, body = "d", struct.pack(f"<{len(items)}d", *items)
        code = NUMBER_CODES[letter]
    head = struct.pack("<IIQ", 9, code, len(items)) if items is value else struct.pack("<I", code)
    return head + body


def ggufs(path, dice, count):
    """A file's settings with a few changed, added or dropped, and some small tensors."""
    fields = gguf.GGUFReader(path).fields
    sound = {key: field.contents() for key, field in fields.items() if not key.startswith("GGUF.")}
    known = [key for group in KEY_GROUPS for key in vars(getattr(gguf.Keys, group)).values()]
    known = [key for key in known if isinstance(key, str) and "." in key]
    known = [key.replace("{arch}", sound["general.architecture"]) for key in known]
    rope = [key for key in known if ".rope." in key]
    for _ in range(count):
        settings = dict(sound)
        for _ in range(dice.randint(1, 3)):
            key = dice.choice(dice.choice([known, rope, list(sound)]))
            settings[key] = dice.choice([*VALUES, None, None, np.inf, np.nan])
        settings = {key: value for key, value in settings.items() if value is not None}
        tensors = sorted({"token_embd.weight", *dice.sample(OPTIONAL_TENSORS, dice.randint(0, 4))})
        length = dice.choice([4, 8, 16])
        head = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(settings))
        for key, value in settings.items():
            head += gguf_text(key) + gguf_value(value, dice)
        for at, name in enumerate(tensors):
            head += gguf_text(name) + struct.pack("<IQIQ", 1, length, 0, 64 * at)
        data = np.full(16 * len(tensors), dice.choice([1, 2, 2, 0]), "<f4").tobytes()
        yield head + bytes(-len(head) % 32) + data


def places(tree):
    """Each container and key in JSON, but for the middle of a long list or table."""
    keys = list(tree) if isinstance(tree, dict) else range(len(tree))
    for key in keys if len(keys) < 16 else [*keys[:2], keys[-1]]:
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def jsons(sound, others, dice, count):
    """A few values are replaced, by anything or by a part of a file of the same kind."""
    parts = [(key, tree[key]) for other in others for tree, key in places(other)]
    for _ in range(count):
        changed = copy.deepcopy(sound)
        for tree, key in dice.choices(list(places(changed)), k=dice.randint(1, 2)):
            alike = [part for name, part in parts if name == key] or VALUES
            tree[key] = copy.deepcopy(dice.choice(dice.choice([alike, [*VALUES, None, {}]])))
        yield json.dumps(changed, separators=(",", ":"), ensure_ascii=dice.random() < 0.5).encode()


OPERANDS = [
    *("0", "2", "-3", "9007199254740993", "1.5", "true", "none", "nothing", "''", "' a,B\\n'"),
    *("'\u00e9\\t\"'", "'role'", "[]", "[1, 'a']", "(2, 1)", "{}", "{'a': 1, 'b': [none]}"),
    *("messages", "messages[0]", "messages[1].content", "namespace(a=1)", "range(3)"),
]
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "~", "==", "!=", "<", ">=", "in", "not in", "or"]
KEYWORDS = ["", "", "", "indent=", "attribute=", "default=", "ensure_ascii=", "sort_keys="]
METHODS = sorted({name for kind in (str, dict, list) for name in dir(kind) if name[0] != "_"})
STATEMENTS = [
    "{{ @ }}",
    "{{ @ }}",
    "{% for a, b in @ %}{{ b }}{{ loop.last }}{% else %}-{% endfor %}",
    "{% for a in @ if a %}{{ a }}{{ loop.revindex }}{% break %}{% endfor %}",
    "{% set n = namespace(a=@) %}{% set n.a = n %}{{ n.a }}",
    "{% macro f(a, b=@) %}{{ a }}{{ b }}{% endmacro %}{{ f(@) }}",
    "{%- if @ -%} a {% elif @ %} b {% endif +%}\n",
    "{% set a %}{{ @ }}{% endset %}{{ a }}",
]


def expression(dice, depth):
    """Every filter, test and method of Jinja's and Python's meets every kind of value."""
    if depth == 0:
        return dice.choice(OPERANDS)
    x, y = expression(dice, depth - 1), dice.choice(OPERANDS)
    arguments = ", ".join(
        dice.choice(KEYWORDS) + dice.choice(OPERANDS) for _ in range(dice.randrange(3))
    )
    return dice.choice(
        [
            f"({x} {dice.choice(OPERATORS)} {y})",
            f"({x} | {dice.choice(sorted(jinja2.defaults.DEFAULT_FILTERS))}({arguments}))",
            f"({x} is {dice.choice(sorted(jinja2.defaults.DEFAULT_TESTS))}({arguments}))",
            f"({x}).{dice.choice(METHODS)}({arguments})",
            f"({x})[{':'.join(dice.choices([y, '', '-1', '2'], k=dice.randint(1, 3)))}]",
        ]
    )


def templates(dice, count):
    for _ in range(count):
        yield dice.choice(STATEMENTS).replace("@", expression(dice, dice.randint(1, 2))).encode()

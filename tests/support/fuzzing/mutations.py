"""Small random changes to bytes, JSON values, tokens, syntax trees and protobuf messages."""

import ast
import copy
import json
import re

from tensorglass.runtime.core.dtypes import DTYPES

INTEGERS = [0, 1, -1, 2, 3, -2, 5, 7, 16, 64, 255, 1000, 2**31, -(2**31), 2**63 - 1, -(2**63)]
SIZES = [0, 1, 3, 2**20, 2**31, 2**40, 2**62, 2**63 - 1]
FLOATS = [0.0, 0.5, -1.5, 1e-320, 1e30, 1e308, float("inf"), float("nan")]
TEXTS = ["", " ", "main", "f32", "cpu:9", "é", "$^$", "<b>\"'\\", "a\nb", "\0", "../x", "x" * 300]
_JSON = [*INTEGERS, *FLOATS, *TEXTS, 10**400, "\ud800", None, True, [], {}, [[]], [None], {"a": 1}]
_BYTES = [
    b"\0",
    b"\xff",
    b"\x7f",
    b"\x80",
    b"\r",
    b"\n",
    b"\t",
    b'"',
    b",",
    b"-",
    b"9" * 12,
    b"[" * 9,
]
_EXPRESSIONS = [
    *map(str, INTEGERS),
    *("None", "()", "[]", "1e999", "0.5", "True", "''", "'cpu:1'", "'n'", "...", "{}", "1j", "b''"),
    *("x.shape", "n", "n - 9", "n * n", "n // 0", "(0, 0)", "(-1, -1)", "((1, 2),)", "ramp(4)"),
    *(
        "f64",
        "i8",
        "bool",
        "index",
        "bf16",
        "f32[()]",
        "f32[0]",
        "f32(1)",
        "i64([])",
        "main",
        "nan",
    ),
]
_OPERATORS = [ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.MatMult]


def _times(random):
    """Mostly one change, which leaves a mutant near enough to pass the first checks."""
    return range(random.choice([1, 1, 1, 2, 3]))


def mutate_bytes(data, random):
    data = bytearray(data)
    for _ in _times(random):
        at, other = (random.randrange(len(data) + 1) for _ in range(2))
        length = random.choice([1, 1, 2, 8, 64])
        match random.randrange(7):
            case 0 | 1:
                data[at : at + 1] = [b ^ 1 << random.randrange(8) for b in data[at : at + 1]]
            case 2:
                data[at : at + 1] = random.choice([*_BYTES, random.randbytes(1)])
            case 3:
                data[at : at + length] = random.randbytes(length)
            case 4:
                data[at:at] = data[other : other + length]
            case 5:
                del data[at : at + length]
            case _:
                del data[at:]
    return bytes(data)


def mutate_json(value, random):
    holder = [copy.deepcopy(value)]
    for _ in _times(random):
        places = list(_json_places(holder))
        parent, key = random.choice(places)
        values = [each[name] for each, name in places]
        alike = [each for each in (*values, *_JSON * 3) if type(each) is type(parent[key])]
        match random.randrange(7):
            case 0 if parent is not holder:
                del parent[key]
            case 1 if isinstance(parent, list):
                parent.insert(key, copy.deepcopy(parent[key]))
            case 1:
                parent[random.choice(TEXTS)] = copy.deepcopy(parent[key])
            case 2 | 3:
                parent[key] = copy.deepcopy(random.choice(_JSON))
            case _:
                parent[key] = copy.deepcopy(random.choice(alike))
    return holder[0]


def _json_places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from _json_places(value[key])


def mutate_json_file(data, random):
    if random.random() < 0.2:
        return mutate_bytes(data, random)
    return json.dumps(mutate_json(json.loads(data), random)).encode()


def mutate_tokens(text, random, odd=_EXPRESSIONS):
    tokens = re.findall(r'"[^"\n]*"|[\w.]+|\s+|.', text)
    for _ in _times(random):
        at = random.choice([at for at, token in enumerate(tokens) if token != " "])
        tokens[at] = random.choice(["", random.choice(tokens), random.choice(odd), tokens[at] * 2])
    return "".join(tokens)


def mutate_throughout(text, random):
    """One number, size or dtype changes wherever it stands, so that the types still agree."""
    text = ast.unparse(ast.fix_missing_locations(_Unannotated().visit(ast.parse(text))))
    word = r"(?<![\w.])(?:\d+|[nm]|[fiu](?:8|16|32|64))(?![\w.])"
    old = random.choice(sorted(set(re.findall(word, text))) or [""])
    new = random.choice(DTYPES if old in DTYPES else [*SIZES, "n"])
    return re.sub(word, lambda found: str(new) if found[0] == old else found[0], text)


def mutate_syntax(text, random):
    """The result is Python still. Without their annotations, results may change their types."""
    tree = ast.parse(text)
    if random.random() < 0.5:
        tree = ast.fix_missing_locations(_Unannotated().visit(tree))
    for _ in _times(random):
        places = list(_syntax_places(tree))
        weights = [4 if isinstance(node, ast.Constant) else 1 for *_, node in places]
        [(parent, name, at, node)] = random.choices(places, weights)
        alike = [each for *_, each in places if type(each) is type(node)]
        if isinstance(node, ast.operator):
            new = [random.choice(_OPERATORS)()]
        elif isinstance(node, ast.Constant) and random.random() < 0.6:
            kinds = {int: INTEGERS[:10] * 2 + INTEGERS, float: FLOATS, str: TEXTS}
            new = [ast.Constant(random.choice(kinds.get(type(node.value), [True, False, None])))]
        elif isinstance(node, ast.expr) and random.random() < 0.3:
            new = [ast.parse(random.choice(_EXPRESSIONS), mode="eval").body]
        elif at is not None and len(getattr(parent, name)) > 1 and random.random() < 0.5:
            is_paired = isinstance(parent, ast.Dict | ast.Compare | ast.arguments)
            new = [node] if is_paired else random.choice([[], [node, copy.deepcopy(node)]])
        else:
            new = [copy.deepcopy(random.choice(alike))]
        if at is None:
            setattr(parent, name, new[0])
        else:
            getattr(parent, name)[at : at + 1] = new
    return ast.unparse(tree)


def _syntax_places(tree):
    for parent in ast.walk(tree):
        for name, value in ast.iter_fields(parent):
            for at, node in enumerate(value) if isinstance(value, list) else [(None, value)]:
                if isinstance(node, ast.expr | ast.stmt | ast.operator | ast.keyword | ast.arg):
                    yield parent, name, at, node


class _Unannotated(ast.NodeTransformer):
    def visit_FunctionDef(self, node):
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node):
        is_placed = isinstance(node.annotation, ast.BinOp)
        return node if is_placed or not node.value else ast.Assign([node.target], node.value)


def mutate_message(original, random, words=()):
    """`words` are further strings to try, such as the names of operators."""
    root = copy.deepcopy(original)
    for _ in _times(random):
        messages = list(_messages(root))
        present = [(each, field) for each in messages for field, _ in each.ListFields()]
        texts = [getattr(each, "name", "") for each in messages] + TEXTS
        if present and random.random() < 0.9:
            # Most changes to the structure or to a name are refused at once. Numbers go deeper.
            weights = [1 if f.message_type or f.type == f.TYPE_STRING else 4 for _, f in present]
            [(message, field)] = random.choices(present, weights)
        else:
            message = random.choice(messages)
            field = random.choice(message.DESCRIPTOR.fields)
        is_operator = field.name == "op_type" and words
        _mutate_field(message, field, random, words if is_operator else texts)
    return root


def _messages(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for each in value if _is_repeated(value) else [value]:
                yield from _messages(each)


def _is_repeated(value):
    return hasattr(value, "extend")


def _mutate_field(message, field, random, texts):
    value = getattr(message, field.name)
    if random.random() < 0.1 or (field.message_type and not _is_repeated(value)):
        message.ClearField(field.name)
    elif not _is_repeated(value):
        setattr(message, field.name, _scalar(field, value, random, texts))
    elif not value:
        value.add() if field.message_type else value.append(_scalar(field, b"", random, texts))
    elif field.message_type or random.random() < 0.4:
        at = random.randrange(len(value))
        value.extend([value[at]]) if random.random() < 0.5 else value.pop(at)
    else:
        at = random.randrange(len(value))
        value[at] = _scalar(field, value[at], random, texts)


def _scalar(field, old, random, texts):
    if field.enum_type:
        return random.choice(field.enum_type.values).number
    if field.type == field.TYPE_STRING:
        return random.choice(texts)
    if field.type == field.TYPE_BYTES:
        return mutate_bytes(old, random)
    if field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE):
        return random.choice(FLOATS)
    if field.type == field.TYPE_INT32:  # such as the code of a dtype
        return random.randrange(-1, 28)
    number = random.choice(INTEGERS[:10] * 2 + INTEGERS)
    return abs(number) if field.type == field.TYPE_UINT64 else number

"""Changes a model's bytes where its structure lies, so that mutants get deep into the loader."""

import struct
from collections import defaultdict

import numpy as np

# The schema's tables by field id: a struct code, [a struct code], a table's name or [its name].
TABLES = {
    "Model": {1: ["OperatorCode"], 2: ["SubGraph"], 4: ["Buffer"], 6: ["Pair"], 7: ["Signature"]},
    "OperatorCode": {0: "b", 1: ["B"], 3: "i"},
    "SubGraph": {0: ["Tensor"], 1: ["i"], 2: ["i"], 3: ["Operator"]},
    "Tensor": {0: ["i"], 1: "b", 2: "I", 4: "Quantization", 5: "B", 6: "Sparsity", 7: ["i"]},
    "Quantization": {2: ["f"], 3: ["q"], 4: "B", 6: "i"},
    "Sparsity": {0: ["i"], 1: ["i"], 2: ["Level"]},
    "Level": {0: "b", 1: "i", 2: "B", 3: "Indices", 4: "B", 5: "Indices"},
    "Indices": {0: ["B"]},
    "Operator": {0: "I", 1: ["i"], 2: ["i"], 3: "B", 4: "Options", 5: ["B"], 9: "Q", 12: "Options"},
    "Options": dict.fromkeys(range(10), "?"),  # the width of a field is guessed from its position
    "Buffer": {0: ["i"], 1: "Q", 2: "Q"},
    "Signature": {0: ["Pair"], 1: ["Pair"], 4: "I"},
    "Pair": {1: "I"},
}
# How often each kind of site is chosen. Others have weight 1.
WEIGHTS = {
    "Options": 16,
    "Buffer.0": 16,
    "Tensor.0": 12,
    "Operator.1": 8,
    "Operator.0": 4,
    "Tensor.1": 4,
    "Quantization.2": 6,
    "Quantization.3": 6,
    "OperatorCode.3": 4,
    "length": 8,
    "offset": 4,
    "vtable": 4,
}
INTEGERS = [
    0,
    1,
    2,
    3,
    4,
    5,
    7,
    8,
    16,
    17,
    127,
    128,
    255,
    256,
    1000,
    65535,
    65536,
    2**24,
    2**31 - 1,
]
FLOATS = [0.0, -1.0, 1.0, 1e-45, 1e-38, 1e-20, 1e-8, 1e8, 1e20, 3e38, np.inf, np.nan]


def find_sites(content):
    """Every (position, struct code) worth changing, by kind."""
    sites = defaultdict(list)

    def read(code, position):
        return struct.unpack_from("<" + code, content, position)[0]

    def follow(position):
        sites["offset"].append((position, "I"))
        return position + read("I", position)

    def visit(name, table):
        vtable = table - read("i", table)
        for field, spec in TABLES[name].items():
            entry = vtable + 4 + 2 * field
            if entry >= vtable + read("H", vtable) or not read("H", entry):
                continue
            position, kind = table + read("H", entry), f"{name}.{field}"
            sites["vtable"].append((entry, "H"))
            if spec == "?":
                sites[name] += [(position, code) for code in ("b" if position % 4 else "biif")]
            elif isinstance(spec, list):
                visit_vector(kind, spec[0], follow(position))
            elif spec in TABLES:
                visit(spec, follow(position))
            else:
                sites[kind].append((position, spec))

    def visit_vector(kind, element, vector):
        sites["length"].append((vector, "I"))
        count = read("I", vector)
        if element in TABLES:
            for i in range(count):
                visit(element, follow(vector + 4 + 4 * i))
            return
        if kind == "Buffer.0":  # small ones hold axes and sizes; of weights, one word will do
            count = count // 4 if count <= 64 else 1
        size = struct.calcsize(element)
        sites[kind] += [(vector + 4 + size * i, element) for i in range(min(count, 256 // size**2))]

    visit("Model", read("I", 0))
    return {kind: places for kind, places in sites.items() if places}


def mutate(content, sites, rng):
    """A changed copy of `content`, and a list of the changes. `rng` is a `random.Random`."""
    if rng.random() < 0.01:
        size = rng.randrange(len(content))
        return content[:size], [f"cut to {size}"]
    mutant, changes = bytearray(content), []
    count = rng.choice([1, 1, 1, 1, 2, 2, 3, 6])
    for kind in rng.choices(list(sites), [WEIGHTS.get(kind, 1) for kind in sites], k=count):
        position, code = rng.choice(sites[kind])
        (old,) = struct.unpack_from("<" + code, mutant, position)
        if code == "f":
            new = rng.choice([*FLOATS, min(abs(old), 1e30) * rng.choice([0.01, 0.5, 2, 100])])
            struct.pack_into("<f", mutant, position, new)
        else:
            new, size = _integer_near(old, kind, rng), struct.calcsize(code)
            mutant[position : position + size] = (new % (1 << 8 * size)).to_bytes(size, "little")
        changes.append(f"{kind} at {position}: {old} to {new}")
    return bytes(mutant), changes


def _integer_near(old, kind, rng):
    if kind == "OperatorCode.3":
        return rng.randrange(162)
    if kind == "Tensor.1":
        return rng.randrange(20)
    near = [old + 1, old - 1, old + rng.randint(-8, 8), old * 2, old // 2, 0, -1, rng.randrange(9)]
    far = [rng.choice(INTEGERS), -1 - rng.choice(INTEGERS), old ^ 1 << rng.randrange(32)]
    return rng.choice(near + far)

"""The same scripts run on LiteRT's Interpreter and on ours, and must see the same things."""

import gc
import inspect

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from ai_edge_litert.interpreter import Interpreter as LiteRT

import tercel
from tests.support.agreement import assert_close
from tests.support.corpus_models import RUNNABLE_MODELS
from tests.support.models import add_subgraph, pack, random_array, to_schema, to_tflite

RNG = np.random.default_rng(0)
ROWS = random_array(RNG, (3, 4), "float32")


def classifier():
    rng, g = np.random.default_rng(1), tercel.GraphBuilder()
    x = g.input("x", [-1, 4])
    logits = g.fully_connected(x, rng.standard_normal((5, 4)), rng.standard_normal(5))
    scores = g.softmax(logits)
    return g.build(scores=scores, coarse=g.quantize(g.round(logits), scale=0.5, zero_point=-3))


def lookup():
    g = tercel.GraphBuilder()
    ids = g.input("ids", [1, -1], "int32")
    return g.build(vectors=g.gather(ROWS, ids), places=g.where(g.greater(ids, 0)))


def two_signatures():
    model = to_schema(classifier(), signature="classify")
    add_subgraph(model, lookup(), signature="look_up")
    return pack(model)


MODEL = to_tflite(classifier(), signature="serving_default")


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_same(list(ours.values()), list(theirs.values()))
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(theirs, np.ndarray):
        assert_close(ours, theirs)
    else:
        assert ours == theirs


def ready(kind, content=MODEL, **options):
    interpreter = kind(model_content=content, **options)
    interpreter.allocate_tensors()
    return interpreter


def outputs(interpreter):
    return [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]


def set_invoke_get(kind):
    interpreter = ready(kind, num_threads=2, experimental_delegates=[])
    yield interpreter.get_input_details(), interpreter.get_output_details()
    for row in ROWS:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], row[None])
        interpreter.invoke()
        yield outputs(interpreter)  # a copy, which the next run must leave alone


def through_views(kind):
    interpreter = ready(kind)
    x = interpreter.tensor(interpreter.get_input_details()[0]["index"])
    y = interpreter.tensor(np.int32(interpreter.get_output_details()[0]["index"]))
    for row in ROWS:
        x()[0] = row
        interpreter.invoke()
        yield y().copy()


def resizing(kind):
    interpreter = kind(model_content=MODEL)
    for shape, strict in [((3, 4), True), ((1, 4), True), ((3, 2, 2), False)]:
        interpreter.resize_tensor_input(0, shape, strict=strict)
        yield interpreter.get_input_details()
        interpreter.allocate_tensors()
        yield interpreter.get_output_details()
        interpreter.set_tensor(0, ROWS[: shape[0]].reshape(shape))
        interpreter.invoke()
        yield outputs(interpreter)


def every_tensor(kind):
    interpreter = ready(kind, experimental_preserve_all_tensors=True)
    interpreter.set_tensor(0, ROWS[:1])
    interpreter.invoke()
    details = interpreter.get_tensor_details()
    yield details, [interpreter.get_tensor(entry["index"]) for entry in details]


def signatures(kind):
    yield kind(model_content=MODEL).get_signature_runner()(x=ROWS)
    interpreter = kind(model_content=two_signatures())
    yield interpreter.get_signature_list()
    classify, look_up = map(interpreter.get_signature_runner, ["classify", "look_up"])
    for ids in ([[2, 0]], [[1, 1, 2, 0, 2]], [[2, 1]]):
        yield look_up(ids=np.array(ids, np.int32)), classify(x=ROWS[: len(ids[0])])
        yield look_up.get_input_details(), look_up.get_output_details()
    yield interpreter.get_input_details()


@pytest.mark.filterwarnings("ignore:.*preserve_all_tensors")
@pytest.mark.parametrize(
    "script", [set_invoke_get, through_views, resizing, every_tensor, signatures]
)
def test_script_sees_the_same(script):
    assert_same(list(script(tercel.Interpreter)), list(script(LiteRT)))


def resized(kind, shape):
    interpreter = ready(kind)
    interpreter.resize_tensor_input(0, shape)
    return interpreter


def unknown_operator(kind):
    graph = classifier()
    graph.nodes[1].op = "Mystery"
    ready(kind, to_tflite(graph)).invoke()


MISTAKES = {
    "no model": lambda kind: kind(),
    "two models": lambda kind: kind("a.tflite", MODEL),
    "missing file": lambda kind: kind(model_path="no such model.tflite"),
    "not a model": lambda kind: kind(model_content=b"just some words, at length"),
    "unknown operator": unknown_operator,
    "no threads": lambda kind: kind(model_content=MODEL, num_threads=0),
    "fractional threads": lambda kind: kind(model_content=MODEL, num_threads=1.5),
    "set too early": lambda kind: kind(model_content=MODEL).set_tensor(0, ROWS[:1]),
    "get too early": lambda kind: kind(model_content=MODEL).get_tensor(0),
    "view too early": lambda kind: kind(model_content=MODEL).tensor(0)(),
    "invoke too early": lambda kind: kind(model_content=MODEL).invoke(),
    "wrong type": lambda kind: ready(kind).set_tensor(0, np.zeros((1, 4))),
    "wrong rank": lambda kind: ready(kind).set_tensor(0, ROWS[0]),
    "wrong extent": lambda kind: ready(kind).set_tensor(0, ROWS),
    "index too large": lambda kind: ready(kind).get_tensor(99),
    "negative index": lambda kind: ready(kind).set_tensor(-1, ROWS[:1]),
    "strict resize": lambda kind: ready(kind).resize_tensor_input(0, [1, 8], strict=True),
    "resize of no tensor": lambda kind: ready(kind).resize_tensor_input(99, [1, 4]),
    "nested shape": lambda kind: resized(kind, [[1, 4]]),
    "impossible shape": lambda kind: resized(kind, [1, 5]).allocate_tensors(),
    "invoke after resize": lambda kind: resized(kind, [2, 4]).invoke(),
    "no signature": lambda kind: ready(kind, to_tflite(classifier())).get_signature_runner(),
    "unknown signature": lambda kind: ready(kind).get_signature_runner("other"),
    "ambiguous signature": lambda kind: ready(kind, two_signatures()).get_signature_runner(),
    "unknown name": lambda kind: ready(kind).get_signature_runner()(y=ROWS),
    "missing name": lambda kind: ready(kind).get_signature_runner()(),
    "id out of range": lambda kind: ready(kind, two_signatures()).get_signature_runner("look_up")(
        ids=np.array([[3]], np.int32)
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistake_raises_the_same_type(mistake):
    with pytest.raises((ValueError, RuntimeError)) as theirs:
        MISTAKES[mistake](LiteRT)
    with pytest.raises(theirs.type) as ours:
        MISTAKES[mistake](tercel.Interpreter)
    assert isinstance(ours.value, tercel.TercelError)


@pytest.mark.filterwarnings("ignore:.*Delegate.__del__")  # LiteRT trips over its own failure
def test_a_script_that_wants_an_accelerator_takes_its_fallback():
    with pytest.raises(OSError, match="libabsent") as theirs:
        litert.load_delegate("libabsent.so.1")
    kind = theirs.type
    del theirs
    gc.collect()
    for caught in (kind, ValueError, tercel.TercelError):
        with pytest.raises(caught, match=r"Failed to load delegate from libabsent\.so\.1"):
            tercel.load_delegate("libabsent.so.1", {"device": "usb"})


@pytest.mark.parametrize("resolver", litert.OpResolverType, ids=lambda kind: kind.name)
def test_every_keyword_of_litert_is_accepted(resolver):
    keywords = {name: p.default for name, p in inspect.signature(LiteRT).parameters.items()}
    ours = tercel.OpResolverType[resolver.name]
    assert ours.value == resolver.value
    keywords |= {"model_content": MODEL, "experimental_op_resolver_type": ours}
    assert len(tercel.Interpreter(**keywords).get_input_details()) == 1
    with pytest.raises(TypeError, match="num_thread'"):
        tercel.Interpreter(model_content=MODEL, num_thread=2)


def test_delegate_is_refused():
    with pytest.raises(ValueError, match="takes no delegate"):
        tercel.Interpreter(model_content=MODEL, experimental_delegates=[object()])


@pytest.mark.parametrize("name", [name for name in RUNNABLE_MODELS if "person_detect" not in name])
def test_real_model_is_described_alike(corpus, name):
    ours, theirs = (
        [it.get_input_details(), it.get_output_details(), it.get_signature_list()]
        for it in (
            kind(corpus / "models" / f"{name}.tflite") for kind in (tercel.Interpreter, LiteRT)
        )
    )
    assert_same(ours, theirs)


def test_shapes_that_the_file_lacks_appear_on_allocation(corpus):
    content = (corpus / "models" / "ssd_mobilenet_v1_uint8.tflite").read_bytes()
    assert_same(
        *(ready(kind, content).get_output_details() for kind in (tercel.Interpreter, LiteRT))
    )

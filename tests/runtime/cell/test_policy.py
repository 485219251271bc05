import onnx
import pytest

from ebbline import CellController, PolicyError
from ebbline.cell.policy import load_policy
from ebbline.files import BUNDLED
from ebbline_trainer.cell.export import seal

GOOD = (BUNDLED / "cell.onnx").read_bytes()


def resealed(change=lambda model: None, **info):
    model = onnx.load_from_string(GOOD)
    change(model)
    return seal(model, dict(load_policy().info) | info)


def external(model):
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "../secret")


def not_a_number(model):
    weights = model.graph.initializer[0]
    weights.raw_data = b"\xff" * len(weights.raw_data)
    for tensor in model.graph.initializer:
        if tensor.name == "value.bias":
            tensor.raw_data = b"\xff" * 4


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b"", "is damaged, or no policy"),
        (lambda: GOOD[:-1000], "has no checksum"),
        (lambda: GOOD[:9000] + bytes([GOOD[9000] ^ 1]) + GOOD[9001:], "checksum does not match"),
        (lambda: (BUNDLED / "handset.msgpack").read_bytes(), "is a handset policy"),
        (
            lambda: onnx.helper.make_model(onnx.load_from_string(GOOD).graph).SerializeToString(),
            "export_network",
        ),
        (lambda: resealed(format=2), "format 2, newer"),
        (lambda: resealed(seed="one"), "bad metadata: seed"),
        (lambda: resealed(features={"row": ["age"]}), "other features"),
        (lambda: resealed(lambda model: model.graph.output.pop(0)), "other features or outputs"),
        (lambda: resealed(external), "external data"),
        (lambda: resealed(not_a_number), "not finite"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, make, message):
    path = tmp_path / "bad.onnx"
    path.write_bytes(make())
    with pytest.raises(PolicyError, match=f"bad.onnx.*{message}"):
        CellController(path)


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (path := tmp_path / "huge.onnx").open("wb") as file:
        file.truncate(256 * 2**20 + 1)
    with pytest.raises(PolicyError, match="limit is 256 MiB"):
        CellController(path)


def test_the_bundled_file_is_plain_onnx_with_no_trace_of_its_machine():
    model = onnx.load_from_string(GOOD)
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, [(opset.domain, opset.version) for opset in model.opset_import]) == (
        8,
        [("", 18)],
    )
    assert b".py" not in GOOD

"""An ONNX file, checked and opened on one thread.

The file's last metadata entry, and so its last bytes, read `format=N sha256=HEX`: the format's version, and
the digest of all that comes before HEX. onnxruntime sees no file that fails this check.
"""

import os
import re
from collections.abc import Callable
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbline.errors import PolicyError
from ebbline.files import EXPORT_ADVICE, policy_kind

FORMAT = 1
INFO_KEY = "ebbline.info"
SEAL_KEY = "ebbline.seal"

_SEAL = re.compile(rb"format=(\d{1,9}) sha256=([0-9a-f]{64})\Z")
_EXTERNAL_DATA = re.compile(rb"[\x00\x08]location")  # the key, after the last byte of its length

Arrays = dict[str, NDArray[Any]]
Network = Callable[[Arrays], list[NDArray[np.float32]]]


class Interface(NamedTuple):
    """How a kind of policy talks to its model. A file may name any of the features, in any order."""

    acts_per: str
    features: dict[str, list[str]]
    outputs: list[str]

    def admits(self, named: "Interface") -> bool:
        return (named.acts_per, named.features.keys(), named.outputs) == (
            (self.acts_per, self.features.keys(), self.outputs)
        ) and all(set(names) <= set(self.features[key]) for key, names in named.features.items())

    def feeding(self, network: Network, named: "Interface") -> Network:
        """A model that takes the `named` features, as one that takes them all."""
        if named.features == self.features:
            return network
        columns = {
            key: np.array([self.features[key].index(name) for name in names], np.intp)
            for key, names in named.features.items()
        }
        return lambda inputs: network(inputs | {key: inputs[key].take(at, 1) for key, at in columns.items()})


class Model:
    def __init__(self, data: bytes, name: str) -> None:
        _check(data, name)
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import; the API's switch comes too late
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False  # it keeps a plan for every row count that it has seen
        options.log_severity_level = 4  # failures are raised, so need not be printed too
        try:
            self._session = onnxruntime.InferenceSession(
                data, options, ["CPUExecutionProvider"], enable_fallback=False
            )
            self.outputs = [output.name for output in self._session.get_outputs()]
            self.info_json: str = self._session.get_modelmeta().custom_metadata_map.get(INFO_KEY, "")
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise PolicyError(f"{name} is not a model that onnxruntime opens: {str(error)[:200]}") from None

    def __call__(self, inputs: Arrays) -> list[NDArray[np.float32]]:
        results: list[NDArray[np.float32]] = self._session.run(self.outputs, inputs)
        for output, values in zip(self.outputs, results, strict=True):
            if not np.isfinite(values).all():
                raise PolicyError(f"the model's {output} is not finite")
        return results

    def bind(self, inputs: Arrays, results: list[NDArray[np.float32]]) -> Callable[[], object]:
        """A call that reads these inputs as they then are, and writes into `results`, which it does not check.

        For a small cell it saves a third of the model's time. The caller keeps all the arrays alive.
        """
        binding = self._session.io_binding()
        for name, values in inputs.items():
            binding.bind_cpu_input(name, values)
        for name, values in zip(self.outputs, results, strict=True):
            binding.bind_output(name, "cpu", 0, values.dtype, values.shape, values.ctypes.data)
        return lambda: self._session.run_with_iobinding(binding)


def _check(data: bytes, name: str) -> None:
    kind = policy_kind(data)
    if kind != "cell":
        found = "a handset policy" if kind else "damaged, or no policy"
        raise PolicyError(f"{name} is {found}; expected a cell policy, an .onnx file from `ebbline train`")
    if not (seal := _SEAL.search(data[-100:])):
        if INFO_KEY.encode() not in data:
            raise PolicyError(
                f"{name} has no Ebbline metadata. {EXPORT_ADVICE}. "
                "If it came from `ebbline train`, it has been cut short"
            )
        raise PolicyError(f"{name} has no checksum: it is damaged or cut short")
    if int(seal[1]) > FORMAT:
        raise PolicyError(
            f"{name} has format {int(seal[1])}, newer than this version's {FORMAT}; upgrade Ebbline"
        )
    if sha256(memoryview(data)[:-64]).hexdigest().encode() != seal[2]:
        raise PolicyError(f"{name} is damaged: its checksum does not match")
    if _EXTERNAL_DATA.search(data):
        raise PolicyError(f"{name} refers to external data; a policy must be one self-contained file")

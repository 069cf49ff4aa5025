"""The ways to run a network, each as a `Runner` of one inference call or one training step."""

import copy
import hashlib
import importlib
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import platformdirs
import torch
import torch._inductor.config
from torch import Tensor, nn

from tilewright.torch import accelerate

PEERS = "eager", "eager-contiguous", "inductor", "inductor-contiguous", "openvino"
"""Models and images are channels-last, except for `*-contiguous` and OpenVINO."""
CONTESTANTS = (*PEERS, "accelerate", "tilewright")

_OPENVINO_CACHE = platformdirs.user_cache_path("tilewright-benchmarks") / "openvino"


@attrs.frozen
class Settings:
    is_training: bool = False
    device: str = "cpu"
    dtype: torch.dtype = torch.float32
    """The model's type for inference, and autocast's for training."""
    uses_cuda_graphs: bool = False
    backend_options: Mapping[str, Any] = attrs.field(factory=dict)
    """Options of `torch.compile` for the `tilewright` contestant."""
    dynamic: bool | None = False


class Runner:
    """Modifies `model`. Call `load_images` and `make_first_call`, then `run` repeatedly."""

    def __init__(self, contestant: str, model: nn.Module, settings: Settings) -> None:
        self.contestant, self.settings, self.model = contestant, settings, model
        # OpenVINO chooses its own layouts, and takes NCHW.
        is_contiguous = contestant.endswith("-contiguous") or contestant == "openvino"
        self._memory_format = torch.contiguous_format if is_contiguous else torch.channels_last
        self._dtype = torch.float32 if settings.is_training else settings.dtype
        model.to(settings.device, self._dtype).train(settings.is_training)
        for parameter in model.parameters():
            if parameter.ndim == 4:  # `Module.to` fails on parameters and buffers with 5 axes.
                parameter.data = parameter.data.to(memory_format=self._memory_format)
        self._forward = self._wrap_model()
        if settings.is_training:
            self._initial_state = copy.deepcopy(model.state_dict())
            self._optimizer = torch.optim.SGD(model.parameters(), lr=1e-6, fused=True)

    def _wrap_model(self) -> Callable[[Tensor], Tensor]:
        dynamic, is_frozen = self.settings.dynamic, not self.settings.is_training
        if self.contestant == "accelerate":
            return accelerate(self.model)
        if self.contestant == "tilewright":
            options = {"freezing": is_frozen, **self.settings.backend_options}
            return torch.compile(self.model, backend="tilewright", dynamic=dynamic, options=options)
        if self.contestant.startswith("inductor"):
            return torch.compile(self.model, dynamic=dynamic)
        return self.model

    def load_images(self, images: Tensor) -> None:
        self._images = images.to(
            self.settings.device, self._dtype, memory_format=self._memory_format
        )
        self._labels: Tensor | None = None
        self.run: Callable[[], Tensor] = self._train if self.settings.is_training else self._infer

    def make_first_call(self) -> None:
        """Compile for the loaded images."""
        if self.contestant == "openvino":
            self._forward = _compile_with_openvino(self.model, self._images)
        # Dynamo reads Inductor's global setting, so the option of `torch.compile` is not enough.
        is_frozen = self.contestant.startswith("inductor") and not self.settings.is_training
        with torch._inductor.config.patch(freezing=is_frozen):
            if self.settings.uses_cuda_graphs:
                self.run = _capture_cuda_graph(self.run)
            self.run()
        self.wait()

    def wait(self) -> None:
        if self._images.is_cuda:
            torch.cuda.synchronize(self._images.device)

    def compute_results(self) -> dict[str, list[Tensor]]:
        """Run once more from the initial weights, and return everything that the call computes."""
        if self.settings.is_training:
            self.model.load_state_dict(self._initial_state)
        results = {"output": [self.run()]}
        if self.settings.is_training:
            results["gradients"] = [p.grad for p in self.model.parameters() if p.grad is not None]
            results["buffers"] = [b for b in self.model.buffers() if b.is_floating_point()]
        return {
            kind: [tensor.detach().to("cpu", torch.float32, copy=True) for tensor in tensors]
            for kind, tensors in results.items()
            if tensors
        }

    def _infer(self) -> Tensor:
        with torch.no_grad():
            return self._forward(self._images)

    def _train(self) -> Tensor:
        self._optimizer.zero_grad()
        device, dtype = self._images.device, self.settings.dtype
        with torch.autocast(device.type, dtype, dtype != torch.float32, cache_enabled=False):
            logits = self._forward(self._images)
        if self._labels is None:
            shape, generator = logits[:, 0].shape, torch.Generator().manual_seed(0)
            self._labels = torch.randint(logits.shape[1], shape, generator=generator).to(device)
        loss = nn.functional.cross_entropy(logits.float(), self._labels)
        # This loss scale keeps fp16 gradients in range for any number of labels.
        torch.autograd.backward(loss * self._labels.numel() ** 0.5)
        self._optimizer.step()
        return logits.detach()


def _capture_cuda_graph(function: Callable[[], Tensor]) -> Callable[[], Tensor]:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()  # type: ignore[no-untyped-call]
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):  # Compilation and cuDNN's autotuning cannot be captured.
            function()
    with torch.cuda.graph(graph, stream=stream):
        output = function()

    def replay_graph() -> Tensor:
        graph.replay()
        return output

    return replay_graph


def _compile_with_openvino(model: nn.Module, images: Tensor) -> Callable[[Tensor], Tensor]:
    openvino = importlib.import_module("openvino")  # An optional dependency.
    digest = hashlib.sha256(f"{openvino.__version__} {images.shape} {model}".encode())
    for tensor in model.state_dict().values():
        digest.update(tensor.numpy().tobytes())
    path = _OPENVINO_CACHE / f"{digest.hexdigest()[:32]}.xml"
    if not path.exists():
        _OPENVINO_CACHE.mkdir(parents=True, exist_ok=True)
        program = torch.export.export(model, (images,))
        converted = openvino.convert_model(program, input=[list(images.shape)])
        openvino.save_model(converted, path, compress_to_fp16=False)
    configuration = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "CACHE_DIR": str(_OPENVINO_CACHE),
    }
    request = openvino.Core().compile_model(path, "CPU", configuration).create_infer_request()
    return lambda x: torch.from_numpy(request.infer(x.numpy(), share_inputs=True)[0])

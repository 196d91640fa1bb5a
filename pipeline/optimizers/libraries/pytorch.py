"""PyTorch's optimizers, each on one tensor of float64."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from pipeline.optimizers.libraries.base import Library, RatePlace
from pipeline.optimizers.libraries.calls import found_in, made, unflattened
from pipeline.optimizers.run_oracle import RunOracle
from pipeline.support.arrays import Array
from pipeline.support.errors import GdsweepError
from pipeline.support.packing import NotPlainError
from pipeline.support.plugin import Plugin


class _TorchState(NamedTuple):
    optimizer: Any
    lr: float  # as it was last given
    is_users: bool  # a subclass, which may keep more than PyTorch's own state

    def packed_as(self) -> Any:
        group = dict(self.optimizer.param_groups[0])
        (tensor,) = group.pop("params")
        if self.is_users and (own := vars(self.optimizer).keys() - vars(torch.optim.SGD([tensor])).keys()):
            raise NotPlainError(f"the attribute {min(own)}, which is not in its `state`")
        saved = self.lr, group, self.optimizer.state[tensor]
        return _converted(saved, torch.Tensor, lambda one: one.detach().numpy().copy())


class PyTorch(Library):
    packages = ("torch",)
    _lr: float  # as it was last set

    @staticmethod
    def factory(code: Plugin) -> Any:
        found = found_in("torch.optim", code.target) if code.library else code.factory(())
        if not (isinstance(found, type) and issubclass(found, torch.optim.Optimizer)):
            raise GdsweepError(f"_target_={code.target} is no optimizer. For a schedule, set optimizer.schedule.")
        return found

    @classmethod
    def rate_place(cls, code: Plugin) -> RatePlace | None:
        if not (lr := inspect.signature(cls.factory(code)).parameters.get("lr")):
            return None
        return RatePlace("lr", lr.default if isinstance(lr.default, int | float) else None, cls.factory(code))

    @staticmethod
    def first_steps(factory: Any, cases: Sequence[tuple[float, float]]) -> list[float]:
        def first_step(theta: float, gradient: float) -> float:
            tensor = torch.tensor([theta], requires_grad=True)
            tensor.grad = torch.tensor([gradient])
            factory([tensor], lr=1.0).step()
            return abs(tensor.item() - theta)

        with _in_float64_on_one_thread():
            return [first_step(*case) for case in cases]

    def step(self, theta: Array, oracle: RunOracle, state: Any, lr: float) -> tuple[Array, Any]:
        with _in_float64_on_one_thread():
            optimizer, last_lr, _ = state if isinstance(state, _TorchState) else self._begun(theta, lr, state)
            (group,) = optimizer.param_groups
            (tensor,) = group["params"]
            if lr != last_lr:  # only then, since an optimizer may adapt its own
                group["lr"] = lr
            tensor.detach().numpy()[:] = theta
            for rows in oracle.batches():
                optimizer.step(partial(_closure, tensor, oracle, rows))
        return tensor.detach().numpy(), _TorchState(optimizer, lr, is_users=not self.code.library)

    def _begun(self, theta: Array, lr: float, saved: Any) -> _TorchState:
        tensor, rate = torch.tensor(theta, requires_grad=True), {"lr": lr} if self.rate_place(self.code) else {}
        optimizer = self.factory(self.code)([tensor], **rate, **made(unflattened(self.code.arguments), _no_call))
        if saved:
            lr, group, optimizer.state[tensor] = _converted(saved, np.ndarray, torch.tensor)
            optimizer.param_groups[0].update(group)
        return _TorchState(optimizer, lr, is_users=not self.code.library)


def _converted(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    """With each value of that kind converted, however deep in its containers."""
    if type(value) is dict:
        return {key: _converted(one, kind, convert) for key, one in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_converted(one, kind, convert) for one in value)
    return convert(value) if isinstance(value, kind) else value


def _closure(tensor: Any, oracle: RunOracle, rows: Array | None) -> Any:
    theta = tensor.detach().numpy()
    tensor.grad = torch.from_numpy(oracle.gradient(theta, rows))
    return torch.tensor(oracle.loss(theta, rows))


def _no_call(target: str) -> Any:
    raise GdsweepError(f"PyTorch takes no nested _target_={target}. For a schedule, set optimizer.schedule.")


@contextmanager
def _in_float64_on_one_thread() -> Iterator[None]:
    """Some keep numbers of the default type, and more threads would change the last bits of a sum."""
    kind, threads = torch.get_default_dtype(), torch.get_num_threads()
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_default_dtype(kind)
        torch.set_num_threads(threads)

import logging

import pytest
import torch

# pytest adds its handler to each logger that does not propagate, and a handler on this one turns
# on the compiler's slow structured trace.
logging.getLogger("torch.__trace").propagate = True


@pytest.fixture(autouse=True)
def reset_compiler(caplog):
    """A region that falls back gives the right result, so only the log shows it."""
    torch.compiler.reset()
    torch.manual_seed(0)
    yield
    assert not [x.getMessage() for x in caplog.get_records("call") if x.name == "tilewright.torch"]

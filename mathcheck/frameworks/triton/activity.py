"""A record of what interpreted kernels did."""

import math
import sys
from dataclasses import dataclass, field

from mathcheck.frameworks.triton.faults import TooSlow

_LANES_PER_ACCESS = 4096
"""Work on a block of this many elements takes as long as the fixed cost of an access."""


@dataclass
class Activity:
    """Of one `interpreting` block."""

    most_accesses: float = math.inf
    launches: int = 0
    kernels: set[str] = field(default_factory=set)
    """On the meta device, the names of those that would have been launched."""
    accesses: int = 0
    """Loads, stores and atomics, large ones counting more: a measure of time that never varies."""
    configurations: int = 1
    """The most configurations that an autotuned kernel had left after pruning."""
    chosen: dict[str, str] = field(default_factory=dict)
    """The configuration that ran, by the name of the autotuned kernel."""
    uncompiled: dict[str, str] = field(default_factory=dict)
    """The kernels that the compiler's front end could not judge, each with the reason."""
    uses_tf32: bool = False
    """A GPU would round the operands of some `tl.dot` to TF32. Here they stay float32."""
    stores_nan: bool = False
    """Set it to store NaN in place of real numbers, and so see whether they reach a result."""
    stored_others: bool = False
    """It stored integers, or updated memory atomically."""
    error: Exception | None = None

    @property
    def conditions(self) -> dict[str, str]:
        """What a report says of it."""
        if not self.launches:
            return {"ran on": "the CPU, posing as a GPU; it launched no Triton kernel"}
        version = sys.modules["triton"].__version__
        ran = {"ran on": f"the CPU, under the interpreter of Triton {version}"}
        tuned = {"autotuned": f"{self.configurations} configurations"}
        return ran | tuned if self.configurations > 1 else ran

    def access(self, lanes: int) -> None:
        self.accesses += 1 + lanes // _LANES_PER_ACCESS
        if self.accesses > self.most_accesses:
            raise self.too_slow()

    def too_slow(self) -> TooSlow:
        return TooSlow(
            f"It is too slow to interpret: a call makes over {self.most_accesses:,} loads and "
            "stores."
        )

    def add(self, other: "Activity") -> None:
        self.launches += other.launches
        self.accesses += other.accesses
        self.configurations = max(self.configurations, other.configurations)
        self.uncompiled |= other.uncompiled
        self.uses_tf32 |= other.uses_tf32

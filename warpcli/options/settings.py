"""What a user chooses about a warp, apart from its files."""

from collections.abc import Sequence
from dataclasses import dataclass

from warpcli.options.sampling import COPYING_MODES, Sampling


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field is the flag of the same name, as it was typed. Planning checks them."""

    convention: str | None = None
    align_corners: bool = False
    resize_field: bool = False
    header_form: str = "sform"
    mode: str = "linear"
    padding: str | Sequence[str] | None = None
    fill: float = 0
    dtype: str | None = None
    straight_alpha: bool = False
    backend: str = "auto"

    @property
    def copies(self) -> bool:
        """Whether the mode copies the input's values and never blends them."""
        return Sampling.parse(self.mode, "zeros", 0, 1).mode in COPYING_MODES

"""Transform files. `open_transform` reads what a file holds; `bind` makes a chain of it for particular images.

`recognise` picks one of the `readers`, which returns one of the `kinds` of content or a kind of its own. `binding`
gives each file its place in the chain, and asks it for its steps.
"""

from warpcli.io.transforms.binding.chain import BoundChain, bind
from warpcli.io.transforms.kinds.base import TransformFile
from warpcli.io.transforms.recognise import open_transform, transform_files
from warpcli.io.transforms.spec import TransformSpec

__all__ = ["BoundChain", "TransformFile", "TransformSpec", "bind", "open_transform", "transform_files"]

"""Transform files. `open_transform` reads what a file holds; `bind` makes a chain of it for particular images."""

from warpcli.io.transforms.binding.chain import BoundChain, bind
from warpcli.io.transforms.file import TransformFile
from warpcli.io.transforms.recognise import open_transform
from warpcli.io.transforms.spec import TransformSpec

__all__ = ["BoundChain", "TransformFile", "TransformSpec", "bind", "open_transform"]

"""Commands that work on a chain itself, and warp no image: `compose` (and convert), `invert`, `jacobian`, `points`.

`span` opens a chain between two images that may be unknown, and `lone` finds a stand-in for a missing input.
"""

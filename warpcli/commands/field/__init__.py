"""Commands that work on a chain itself, and warp no image.

`chain` places a chain between two images that may be unknown, and `stand_in` finds one for a missing input. Each other
module is one command.
"""

"""Pictures to look at: the `preview` of a warp, and the picture of a `field`.

`views` chooses the planes to show, `colours` turns values into RGB, and `sheet` lays out panels and legends.
"""

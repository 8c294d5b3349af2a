"""Pictures to look at: what `--preview` and `warp field show` draw with.

`views` chooses the planes to show, `colours` turns values into RGB, and `sheet` lays out panels and legends.
"""

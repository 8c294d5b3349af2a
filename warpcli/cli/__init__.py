"""The `warp` command. Each subcommand is a module here with a click command named `command`.

A module is imported only when its command is used, and imports NumPy only inside its callback, so help is instant.
"""

import click

from warpcli.cli.program import Program

# Name: (module, its line in `warp --help`).
COMMANDS = {
    "apply": ("apply", "Warp an image through a chain of transforms (the default)."),
    "batch": ("batch", "Warp many files, from a list or a manifest, here or on a cluster."),
    "info": ("info", "Say what an image or a transform file is, and measure a field."),
    "diagnose": ("diagnose", "Find which way, in what order and in what units the transforms are meant."),
    "splat": ("splat", "Push each pixel forward along a field, as from one frame to the next."),
    "pool": ("pool", "Shrink an image by the maximum of each window, which keeps thin lines."),
    "gradcheck": ("gradcheck", "Check derivatives on real data, above all at its edges."),
    "field": ("field", "Compose, convert, invert, compare, measure and draw transforms."),
    "points": ("points", "Carry landmarks, surfaces or streamlines through a chain of transforms."),
    "backends": ("backends", "Show which kernels will run on this machine."),
}


@click.group("warp", cls=Program, table=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="warpcli", message="warp %(version)s")
def main() -> None:
    """Warp pictures, videos and volumes through a chain of transforms, with one interpolation.

    A field of vectors (u, v) lies on the output and points to where each pixel comes from in the input:
    output[y, x] = input[y + v, x + u].

    \b
    Examples:
      warp photo.png --field flow.npy --padding border
      warp frame2.png -t flow_1_to_2.flo -o like_frame1.png --mask valid.png
      warp moving.nii.gz -r fixed.nii.gz -t 1Warp.nii.gz -t 0GenericAffine.mat
      warp atlas.nii.gz -r t1.nii.gz -t affine.mat,inverse --mode label
    """

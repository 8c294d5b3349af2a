"""What the numbers of a transform can mean."""

ARRAY_CONVENTIONS = ("flow", "voxel", "map", "coords", "grid")
DISPLACEMENT_CONVENTIONS = ("flow", "voxel")
PICTURE_CONVENTIONS = ("kitti", "disparity", "stmap")
WORLD_CONVENTIONS = ("itk", "fsl", "fsl-absolute", "ras", "ras-absolute")
CONVENTIONS = ARRAY_CONVENTIONS + PICTURE_CONVENTIONS + WORLD_CONVENTIONS
WRITTEN_CONVENTIONS = tuple(name for name in CONVENTIONS if name != "disparity")

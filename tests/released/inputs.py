"""The small files that the recorded jobs read. They are made by other programs, from numbers equal on any machine."""

from pathlib import Path

import h5py
import imagecodecs
import nibabel as nib
import numpy as np
import OpenEXR
import PIL.Image
import tifffile

from support.stores import save_ome, save_zarr

PICTURE = (30, 44)
VOLUME = (14, 12, 10)
MOVING = np.array([[-2, 0.125, 0, 13], [0.125, 2, 0, -11], [0, 0, 2.5, -12], [0, 0, 0, 1]])
FIXED = np.array([[2.25, 0, 0, -14], [0, 2, 0, -10], [0, 0, 2, -9], [0, 0, 0, 1]])
MATRIX_3D = np.array([[0.96, 0.12, 0, 0.7], [-0.1, 1.03, 0.05, -0.4], [0.02, 0, 0.98, 0.3], [0, 0, 0, 1]])
ITK_AFFINE = "Transform: AffineTransform_double_3_3\nParameters: {}\nFixedParameters: 1 -2 0.5\n"


def make_inputs():
    """Write them all into the current folder."""
    random = np.random.RandomState(0)  # unlike default_rng, its numbers never change
    _pictures(random)
    _picture_transforms(random)
    _volumes(random)
    _volume_transforms(random)
    Path("pixels.csv").write_text("x,y,name\n3,4,a\n20.5,11.25,b\n100,100,far\n")
    Path("places.csv").write_text("x,y,z,name\n0,0,0,a\n3.5,-2,4,b\n")
    Path("jobs.csv").write_text(
        "input,output,field,mode\nrgb.png,out/a.png,flow.npy,cubic\ngrey16.png,out/b.tif,flow.flo,\n"
        "absent.png,out/c.png,flow.npy,\n"
    )


def smooth(random, shape, components, size):
    """Vectors of about this size, which vary slowly enough to be inverted."""
    axes = np.meshgrid(*(np.arange(side) / side * 2 - 1 for side in shape), indexing="ij")
    terms = [*axes, *(axis * axis for axis in axes), axes[0] * axes[-1]]
    planes = [sum(random.uniform(-size, size) * term for term in terms) for _ in range(components)]
    return np.stack(planes, -1).astype(np.float32)


def save_nifti(name, values, affine, intent=0):
    image = nib.Nifti1Image(values, affine)
    image.header["intent_code"] = intent
    image.header.set_xyzt_units("mm", "sec")
    image.to_filename(name)


def _pictures(random):
    rgba = random.randint(0, 256, (*PICTURE, 4)).astype(np.uint8)
    picture = PIL.Image.fromarray(rgba[..., :3])
    for extension in ("png", "bmp", "ppm", "tif", "jpg"):
        picture.save(f"rgb.{extension}")
    picture.save("rgb.webp", lossless=True)
    PIL.Image.fromarray(rgba).save("rgba.png")
    PIL.Image.fromarray(random.randint(0, 65536, PICTURE).astype(np.uint16)).save("grey16.png")
    labels = PIL.Image.fromarray(np.kron(rgba[:15, :11, 0] % 5, np.ones((2, 4), np.uint8)))
    labels.putpalette(rgba[0, :5, :3].tobytes())
    labels.save("palette.png")
    labels.save("moving.gif", append_images=[labels.rotate(180)], duration=50)
    floats = random.uniform(0, 1, (*PICTURE, 3)).astype(np.float32)
    np.save("floats.npy", floats)
    Path("floats.pfm").write_bytes(b"PF\n44 30\n-1\n" + floats.tobytes())
    OpenEXR.File({}, {"RGB": floats.astype(np.float16)}).write("floats.exr")
    np.save("frames.npy", random.randint(0, 256, (3, *PICTURE, 1)).astype(np.uint8))
    Path("folder").mkdir()
    picture.save("folder/1.png")
    picture.rotate(180).save("folder/2.png")


def _picture_transforms(random):
    flow = smooth(random, PICTURE, 2, 2.5)
    places = flow + np.moveaxis(np.indices(PICTURE, np.float32)[::-1], 0, -1)
    np.save("flow.npy", flow)
    np.save("planes.npy", np.moveaxis(flow, -1, 0)[None])
    np.savez("two.npz", forward=flow, backward=-flow)
    with h5py.File("flow.h5", "w") as file:
        file["flow"] = flow
    save_zarr("flow.zarr", flow)
    np.save("map.npy", places[2:, 5:])
    np.save("grid.npy", (2 * places + 1) / np.float32(PICTURE[::-1]) - 1)
    np.save("coarse.npy", flow[::5, ::4] / 4)
    holes = flow.copy()
    holes[4:9, 7:15] = np.nan
    np.save("holes.npy", holes)
    Path("flow.flo").write_bytes(b"PIEH" + np.array(PICTURE[::-1], "<i4").tobytes() + flow.tobytes())
    kitti = np.dstack([flow * 64 + 32768, np.isfinite(holes[..., 0])])
    Path("kitti.png").write_bytes(imagecodecs.png_encode(kitti.astype(np.uint16)))
    Path("disparity.pfm").write_bytes(b"Pf\n44 30\n-1\n" + np.abs(flow[..., 0]).tobytes())
    st = np.dstack([(places[..., 0] + 0.5) / 44, 1 - (places[..., 1] + 0.5) / 30, np.zeros(PICTURE)])
    OpenEXR.File({}, {"RGB": st.astype(np.float32)}).write("st.exr")
    np.savetxt("affine.txt", [[0.9, 0.2, -1.3], [-0.15, 1.1, 2.2]])
    np.savetxt("homography.txt", [[1, 0.1, -2], [0.05, 0.9, 1], [0.002, -0.003, 1]])
    np.save("each.npy", [[[1, 0.03 * n, 0.7 * n], [0, 1, -1.3 * n], [0, 0, 1]] for n in range(3)])


def _volumes(random):
    values = random.randint(0, 1000, VOLUME).astype(np.int16)
    for name in ("t1.nii.gz", "t1.nii", "pair.img"):
        nib.save(nib.Nifti1Image(values, MOVING), name)
    nib.MGHImage(values, MOVING).to_filename("t1.mgz")
    save_nifti("labels.nii.gz", (values // 250).astype(np.uint8), MOVING)
    save_nifti("fixed.nii.gz", values[:13, :11, :9], FIXED)
    save_nifti("bold.nii.gz", random.uniform(0, 100, (*VOLUME, 3)).astype(np.float32), MOVING)
    stack = values.T.astype(np.uint16)
    np.save("stack.npy", stack)
    tifffile.imwrite("stack.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    save_zarr("stack.zarr", stack, chunks=(4, 6, 7))
    save_ome("stack.ome.zarr", stack, "zyx", (2, 0.5, 0.5), (1, 2, 3), chunks=(4, 6, 7))


def _volume_transforms(random):
    vectors = smooth(random, (13, 11, 9), 3, 1.2)
    save_nifti("ants.nii.gz", vectors[:, :, :, None], FIXED, intent=1007)
    save_nifti("ants.nii", vectors[:, :, :, None], FIXED, intent=1007)
    save_nifti("plain.nii.gz", vectors, FIXED)
    save_nifti("fnirt.nii.gz", vectors, FIXED, intent=2006)
    np.save("voxel.npy", smooth(random, VOLUME[::-1], 3, 0.8))
    np.save("coarse3.npy", smooth(random, (4, 4, 5), 3, 0.3))
    np.savetxt("matrix.txt", MATRIX_3D)
    Path("motion").mkdir()
    stages = []
    for frame in range(3):
        matrix = MATRIX_3D.copy()
        matrix[:3, 3] *= frame + 1
        np.savetxt(f"motion/MAT_{frame:04}", matrix)
        numbers = " ".join(map(str, [*matrix[:3, :3].flat, *matrix[:3, 3]]))
        stages.append(f"#Transform {frame}\n{ITK_AFFINE.format(numbers)}")
    Path("affine.tfm").write_text("#Insight Transform File V1.0\n" + stages[0])
    Path("list.tfm").write_text("#Insight Transform File V1.0\n" + "".join(stages))

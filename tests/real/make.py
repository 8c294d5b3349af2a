"""Make the files beside this script: tiny registrations by the real tools, and each tool's own result.

    python tests/real/make.py [TOOL ...]

It needs ANTs, NiftyReg, AFNI, MRtrix3 and transformix on PATH, and the packages itk-elastix and surfa (FreeSurfer's
library). The files that are checked in came from ANTs 2.6.5, NiftyReg 1.5.69, AFNI 25.0.00, MRtrix 3.0.3, transformix
5.0.1, itk-elastix 0.25.4 and surfa 0.6.3. Each tool's folder gets a cases.json, with the arguments of `warp` that must
give each result.
"""

import contextlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from scipy.spatial.transform import Rotation

HERE = Path(__file__).parent
IMAGES = ("fixed.nii.gz", "moving.nii.gz", "fixed2d.nii.gz", "moving2d.nii.gz", "series.nii.gz")


def anatomy(size, spacing, degrees, bend):
    """Blobs in an oblique box. Its outer voxels are zero, so that the tools' different edge rules play no part."""
    linear = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * spacing
    affine = nibabel.affines.from_matvec(linear, [4, -7, 3 * (size[2] > 1)] - linear @ np.subtract(size, 1) / 2)
    points = nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(size), 0, -1)) - [4, -7, 3]
    points += bend * (1 + np.sin(points[..., [1, 2, 0]] / 9))
    centres = np.random.default_rng(0).uniform(-9, 9, (9, 3))
    values = sum(np.exp(-((points - centre) ** 2).sum(axis=-1) / 40) for centre in centres)
    inner = tuple(slice(1, -1) if count > 1 else slice(None) for count in size)
    framed = np.zeros(size, np.float32)
    framed[inner] = np.rint(100 * values[inner])
    return framed, affine


def save(name, values, affine):
    image = nibabel.Nifti1Image(values, affine)
    image.set_sform(affine, 1)
    image.set_qform(affine, 1)
    image.header.set_xyzt_units("mm", "sec")
    image.to_filename(name)


def make_images():
    save("fixed.nii.gz", *anatomy((10, 11, 9), [3.6, 3.4, 4], [6, -4, 9], 0))
    save("moving.nii.gz", *anatomy((12, 11, 10), [-3.2, 3.5, 3.8], [-5, 8, 3], 1.5))
    for name, size, degrees, bend in (("fixed2d", (20, 18, 1), 9, 0), ("moving2d", (19, 22, 1), -6, 1.5)):
        values, affine = anatomy(size, [2, 1.8, 1], [0, 0, degrees], bend)
        save(f"{name}.nii.gz", values[..., 0], affine)
    frames = [anatomy((10, 11, 9), [3.6, 3.4, 4], [6, -4, 9], bend) for bend in (0.8, -0.7)]
    save("series.nii.gz", np.stack([values for values, _ in frames], axis=-1), frames[0][1])


def run(command):
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout[-2000:]}{done.stderr[-2000:]}"


def ants():
    metric = "-m MeanSquares[fixed.nii.gz,moving.nii.gz,1] -c 8 -s 0 -f 1"
    start = f"antsRegistration -d 3 --random-seed 1 --float 1 -t Affine[0.2] {metric}"
    run(f"{start} -t SyN[0.3] {metric} -o syn")
    for name, source, reference, chain in (
        ("syn", "moving", "fixed", "-t syn1Warp.nii.gz -t syn0GenericAffine.mat"),
        ("syn_back", "fixed", "moving", "-t [syn0GenericAffine.mat,1] -t syn1InverseWarp.nii.gz"),
    ):
        run(f"antsApplyTransforms -d 3 -i {source}.nii.gz -r {reference}.nii.gz {chain} -u float -o {name}.nii.gz")
        yield name, f"{source}.nii.gz -r {reference}.nii.gz {chain}"
    run(
        "antsMotionCorr -d 3 -o [moco,motion.nii.gz] -m MI[fixed.nii.gz,series.nii.gz,1,16] -t Rigid[0.1] "
        "-u 1 -e 1 -s 0 -f 1 -i 8 -w 1 --random-seed 1"
    )
    yield "motion", "series.nii.gz -t mocoWarp.nii.gz"


ELASTIX_SETTINGS = """
(Registration "MultiResolutionRegistration") (Metric "AdvancedMeanSquares") (ImageSampler "Full")
(Optimizer "AdaptiveStochasticGradientDescent") (NumberOfResolutions 1) (MaximumNumberOfIterations 6)
(ImagePyramidSchedule 1 1 1) (AutomaticScalesEstimation "true") (FinalGridSpacingInPhysicalUnits 40)
(HowToCombineTransforms "Compose") (ResampleInterpolator "FinalLinearInterpolator")
(ResultImagePixelType "float") (MaximumStepLength 0.7)
"""


def register_with_elastix(name, flat, *stages):
    """The name of the last stage's file."""
    import itk

    settings = itk.ParameterObject.New()
    for stage in stages:
        Path("settings.txt").write_text("\n".join(re.findall(r"\(.*?\)", ELASTIX_SETTINGS + stage)))
        settings.AddParameterFile("settings.txt")
    Path(name).mkdir()
    images = [itk.imread(f"{role}{flat}.nii.gz", itk.F) for role in ("fixed", "moving")]
    itk.elastix_registration_method(*images, parameter_object=settings, output_directory=name, number_of_threads=1)
    return max(Path(name).glob("TransformParameters.*"))


def transformix(source, last, result):
    import itk

    stages = itk.ParameterObject.New()
    for path in sorted(last.parent.glob("TransformParameters.*")):
        stages.AddParameterFile(str(path))
    itk.imwrite(itk.transformix_filter(itk.imread(source, itk.F), stages), result)


def change_entries(path, **entries):
    text = path.read_text()
    for key, values in entries.items():
        text = re.sub(rf"\({key} .*\n", "", text) + f"({key} {' '.join(map(str, np.ravel(values)))})\n"
    path.write_text(text)
    return path


def elastix():
    def kinds(*names):
        return [f'(Transform "{name}Transform")' for name in names]

    euler, spline, similarity = kinds("Euler", "BSpline", "Similarity")
    in_toml = '(OutputTransformParameterFileFormat "TOML")'
    files = {
        "stages": register_with_elastix(
            "stages", "", f'{euler} (ComputeZYX "true")', similarity, f"{spline} (BSplineTransformSplineOrder 2)"
        ),
        "stages2d": register_with_elastix(
            "stages2d", "2d", *kinds("Translation", "Euler", "Similarity", "Affine", "BSpline")
        ),
        "toml": register_with_elastix("toml", "", euler + in_toml, spline + in_toml),
        "undirected": register_with_elastix("undirected", "", f'{euler} (UseDirectionCosines "false")'),
        "indexed": register_with_elastix("indexed", "", f"{spline} (BSplineTransformSplineOrder 1)"),
    }
    change_entries(files["undirected"], TransformParameters=[0.1, -0.1, 0.2, -35, -2, 3])
    change_entries(files["indexed"], Index=[1, -2, 1], GridIndex=[1, 0, 0])
    rng = np.random.default_rng(0)
    for name, flat, ndim in (("landmarks", "", 3), ("landmarks2d", "2d", 2)):
        starts = rng.uniform(-15, 15, (7, ndim)).round(2)
        files[name] = change_entries(
            register_with_elastix(name, flat, *kinds("Translation")),
            Transform='"SplineKernelTransform"',
            SplineKernelType='"ThinPlateSpline"',
            SplineRelaxationFactor=20 if flat else 0.5,
            NumberOfParameters=starts.size,
            FixedImageLandmarks=starts,
            TransformParameters=(starts + rng.normal(0, 1.5, starts.shape)).round(2),
        )
    for name, path in files.items():
        source = "moving2d.nii.gz" if name.endswith("2d") else "moving.nii.gz"
        if name == "undirected":  # only the program, which reads the image itself, drops its direction
            change_entries(path, ResultImageFormat='"nii.gz"', ResultImagePixelType='"float"')
            change_entries(path, ResampleInterpolator='"FinalBSplineInterpolator"', FinalBSplineInterpolationOrder=3)
            run(f"transformix -in {source} -tp {path} -out . && mv result.nii.gz {name}.nii.gz")
        else:
            transformix(source, path, f"{name}.nii.gz")
        yield name, f"{source} -t {path}" + (" --mode bspline" if name == "undirected" else "")


def niftyreg():
    options = "-sx -6 -ln 1 -maxit 8 --ssd -be 0.0005 -omp 1 -res unused.nii.gz"
    pair = "-ref fixed.nii.gz -flo moving.nii.gz"
    Path("start.txt").write_text("0.99 0.08 0 1\n-0.07 1.02 0.03 -1\n0 -0.04 0.97 0.5\n0 0 0 1\n")
    run(f"reg_f3d {pair} {options} -aff start.txt -cpp cpp.nii.gz")
    run(f"reg_f3d {pair} {options} -aff start.txt -vel -cpp halves.nii.gz")
    run(f"reg_f3d {pair} {options} -vel -cpp vel.nii.gz")
    run(f"reg_f3d -ref fixed2d.nii.gz -flo moving2d.nii.gz {options} -cpp cpp2d.nii.gz")
    run("reg_transform -ref fixed.nii.gz -flow vel.nii.gz flow.nii.gz")
    linear = nibabel.load("cpp.nii.gz")
    linear.header["intent_p1"] = 6
    linear.to_filename("linear.nii.gz")
    flow = nibabel.load("flow.nii.gz")
    own = nibabel.affines.apply_affine(flow.affine, np.moveaxis(np.indices(flow.shape[:3]), 0, -1))
    backward = nibabel.Nifti1Image(np.nan_to_num(flow.get_fdata() - own[:, :, :, None]), flow.affine, flow.header)
    backward.header["intent_p1"] = 4
    backward.header["intent_p2"] *= -1
    backward.to_filename("negated.nii.gz")
    for name in ("cpp", "halves", "halves_backward", "cpp2d", "linear", "negated"):
        source, reference = ("fixed", "moving") if name == "halves_backward" else ("moving", "fixed")
        flat = "2d" if name == "cpp2d" else ""
        source, reference = f"{source}{flat}.nii.gz", f"{reference}{flat}.nii.gz"
        run(f"reg_resample -ref {reference} -flo {source} -trans {name}.nii.gz -inter 1 -pad 0 -res by_{name}.nii.gz")
        yield f"by_{name}", f"{source} -r {reference} -t {name}.nii.gz"
    run(f"reg_resample {pair} -trans start.txt -inter 1 -pad 0 -res by_matrix.nii.gz")
    yield "by_matrix", "moving.nii.gz -r fixed.nii.gz -t start.txt,ras"


def afni():
    """3dvolreg turns by shears, and so interpolates otherwise. The second frame is moved by whole voxels."""
    fixed = nibabel.load("fixed.nii.gz")
    padded = np.pad(fixed.get_fdata(dtype="f4"), 3)
    save("jolted.nii.gz", np.stack([padded, np.roll(padded, (1, -1), (0, 2))], axis=-1), fixed.affine)
    run("3dvolreg -base 0 -linear -float -edging 0 -1Dmatrix_save motion.aff12.1D -prefix steady.nii.gz jolted.nii.gz")
    yield "steady", "jolted.nii.gz -t motion.aff12.1D"


def freesurfer():
    import surfa

    moving, fixed = surfa.load_volume("moving.nii.gz"), surfa.load_volume("fixed.nii.gz")
    push = nibabel.affines.from_matvec(Rotation.from_rotvec([0.1, -0.05, 0.15]).as_matrix() * 1.05, [1, -2, 0.5])
    matrix = surfa.Affine(push, source=moving, target=fixed, space="world").convert(space="voxel")
    matrix.save("voxels.lta")
    moving.transform(matrix).save("by_lta.nii.gz")
    yield "by_lta", "moving.nii.gz -t voxels.lta"
    sheared = fixed.geom.vox2world.matrix @ nibabel.affines.from_matvec([[1, 0.1, 0], [0, 1, -0.1], [0, 0, 1]])
    target = surfa.ImageGeometry(fixed.shape, vox2world=sheared)
    indices = np.moveaxis(np.indices(fixed.shape), 0, -1)
    vectors = (0.6 * np.sin(indices[..., [1, 2, 0]] / 3)).round(1).astype(np.float32)
    vectors[..., 0] += 10 - 2 * indices[..., 0]  # the first axes of the two grids run opposite ways
    warp = surfa.Warp(vectors, source=moving.geom, target=target, format=surfa.Warp.Format.disp_crs)
    warp.save("warp.mgz")
    moving.transform(warp).save("by_warp.nii.gz")
    yield "by_warp", "moving.nii.gz -t warp.mgz"


def mrtrix():
    """Tensors that are fitted before and after mrtransform turns a scan and its gradients.

    FSL's are fitted as dtifit does it, to the bvecs that MRtrix exports for FSL.
    """
    gradients = np.r_[[[0, 0, 0]], Rotation.random(12, 0).apply([1, 0, 0])]
    np.savetxt("grad.b", np.c_[gradients, 1000 * gradients.any(axis=1)])
    fibre = Rotation.random(random_state=1).as_matrix() * np.sqrt([17e-4, 5e-4, 2e-4])
    signal = 1000 * np.exp(-1000 * ((gradients @ fibre) ** 2).sum(axis=1))
    save("dwi.nii", np.tile(signal, (4, 4, 4, 1)).astype("f4"), anatomy((4, 4, 4), [9, 8, 10], [6, -14, 19], 0)[1])
    save("small.nii.gz", np.zeros((2, 2, 2), "f4"), anatomy((2, 2, 2), [-2, 3, 2], [-15, 8, 3], 0)[1])
    turn = Rotation.from_rotvec([0.5, -0.9, 0.7]).as_matrix()
    np.savetxt("turn.txt", nibabel.affines.from_matvec(turn, [4, -7, 3] - turn @ [4, -7, 3]))
    run("mrconvert dwi.nii -grad grad.b before.mif")
    run("mrtransform before.mif -linear turn.txt -template small.nii.gz -interp linear -reorient_fod no after.mif")
    for when, like in (("before", "dwi.nii"), ("after", "small.nii.gz")):
        run(f"dwi2tensor {when}.mif - | mrcalc - 1e5 -mult - | mrconvert - -strides {like} mrtrix_{when}.nii.gz")
        run(f"mrconvert {when}.mif -strides {like} -export_grad_fsl {when}.bvec {when}.bval {when}.nii")
        scan = nibabel.load(f"{when}.nii")
        x, y, z = np.loadtxt(f"{when}.bvec")[:, 1:]
        design = np.transpose([x * x, 2 * x * y, 2 * x * z, y * y, 2 * y * z, z * z])
        decay = np.log(scan.get_fdata()[..., :1] / scan.get_fdata()[..., 1:])
        save(f"fsl_{when}.nii.gz", (100 * decay @ np.linalg.pinv(design).T).astype("f4"), scan.affine)
    for tool in ("mrtrix", "fsl"):
        yield f"{tool}_after", f"{tool}_before.nii.gz -r small.nii.gz -t turn.txt,ras --reorient tensor,{tool}"


def keep(word, folder):
    """Copy the transform that an argument names, with elastix's earlier stages."""
    path = Path(word.strip("[]").partition(",")[0])
    for each in path.parent.glob("TransformParameters.*") if path.parent.name else [path]:
        if each.is_file() and each.name not in IMAGES:
            (folder / each).parent.mkdir(exist_ok=True)
            shutil.copyfile(each, folder / each)


def main(names):
    with contextlib.chdir(HERE):
        make_images()
    for tool in (ants, elastix, niftyreg, afni, freesurfer, mrtrix):
        if names and tool.__name__ not in names:
            continue
        folder = HERE / tool.__name__
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            for name in IMAGES:
                shutil.copyfile(HERE / name, name)
            cases = {f"{name}.nii.gz": arguments for name, arguments in tool()}
            for word in " ".join([*cases, *cases.values()]).split():
                keep(word, folder)
        (folder / "cases.json").write_text(json.dumps(cases, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])

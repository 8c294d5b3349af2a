"""--compare, --within and --report, against NumPy, scikit-image and SimpleITK."""

import csv
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage
from skimage import metrics

from support.batch import picture, save_pictures
from support.cli import refused, succeeds, warp
from support.transforms import save_nifti
from warpcli.commands.report import table

pytestmark = pytest.mark.usefixtures("here")

STILL = ("-t", "shift:0,0")
SPOILT = {"4", "17", "23"}


def comparison(*words):
    return succeeds(*words, "--compare", "--json").json["comparison"]


def blobs(rng, shape, count):
    smooth = ndimage.gaussian_filter(rng.normal(size=shape), 3)
    return np.digitize(smooth, np.quantile(smooth, np.arange(1, count) / count)).astype(np.uint8)


def rows(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("shape", "tolerance"), [((90, 110), 1e-9), ((500, 700), 5e-3)])
def test_the_figures_are_those_of_numpy_and_scikit_image(rng, shape, tolerance):
    """With fewer levels than bins, the way that bins are chosen makes no difference."""
    image = blobs(rng, shape, 12)
    truth = ((11 - image) * 10 + rng.integers(0, 2, shape) * 10).astype(np.uint8)
    within = rng.random(shape) < 0.7
    for name, values in {"in": image, "truth": truth, "within": within}.items():
        np.save(f"{name}.npy", values)
    found = comparison("in.npy", "-t", "shift:3,0", "-r", "truth.npy", "--within", "within.npy")
    first, second = image[:, :-3][within[:, 3:]], truth[:, 3:][within[:, 3:]]
    assert (found["pixels"], found["dice"]) == (first.size, None)
    assert found["correlation"] == pytest.approx(np.corrcoef(first, second)[0, 1])
    assert found["psnr"] == pytest.approx(metrics.peak_signal_noise_ratio(second, first))
    ratio = metrics.normalized_mutual_information(first, second, bins=100)  # (H1 + H2) / H12
    assert found["mutual_information"] == pytest.approx(2 - 2 / ratio, abs=tolerance)


def test_dice_is_the_mean_of_simpleitks(rng):
    labels = blobs(rng, (30, 32, 20), 6) * 7
    truth = np.roll(labels, 1, axis=0)
    truth[truth == 35] = 99  # a label that each image lacks
    images = save_nifti("labels.nii", labels, np.eye(4)), save_nifti("truth.nii", truth, np.eye(4))
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(*(sitk.ReadImage(str(name), sitk.sitkUInt8) for name in images))
    expected = np.mean([overlap.GetDiceCoefficient(label) for label in (7, 14, 21, 28, 35, 99)])
    assert comparison("labels.nii", "-r", "truth.nii", "--mode", "label")["dice"] == pytest.approx(expected)
    save_nifti("scan.nii", (truth + rng.integers(0, 50, truth.shape)).astype(np.uint8), np.eye(4))
    assert comparison("labels.nii", "-r", "scan.nii", "--mode", "label")["dice"] is None


def test_dice_takes_a_palettes_colours_for_labels(rng):
    labels = blobs(rng, (40, 50), 3)
    for name, values in {"a.png": labels, "b.png": np.minimum(labels, 1)}.items():
        image = Image.fromarray(values)
        image.putpalette([0, 0, 0, 200, 0, 0, 0, 200, 0])
        image.save(name)
    assert comparison("a.png", "-r", "b.png", "--mode", "nearest")["dice"] == pytest.approx((2 / 3 + 0) / 2, abs=1e-3)


@pytest.mark.parametrize("first_truth", [0, 2, 100])
def test_choosing_frames_does_not_shift_the_reference(first_truth):
    """A reference with as many frames as the whole input pairs in order, and any other by number."""
    save_pictures("in", 5)
    Path("truth").mkdir()
    for number in range(2 if first_truth == 2 else 0, 5):
        Image.fromarray(picture(number)).save(f"truth/{number + 100 * (first_truth == 100)}.png")
    found = comparison("in/%d.png", *STILL, "-r", "truth/%d.png", "--frames", "3-4", "-o", "out.npy")
    assert [(frame["frame"], frame["mean_error"]) for frame in found["frames"]] == [(3, 0), (4, 0)]
    if first_truth == 2:
        assert "frames 2-4" in refused("in/%d.png", *STILL, "-r", "truth/%d.png", "--frames", "0-2", "--compare")


def test_each_frame_has_its_figures_and_the_whole_pools_them():
    np.save("in.npy", np.arange(3.0)[:, None, None, None] + np.zeros((3, 6, 7, 3)))
    np.save("truth.npy", np.zeros((6, 7, 3)))
    found = comparison("in.npy", *STILL, "-r", "truth.npy")
    assert [frame["mean_error"] for frame in found["frames"]] == [0, 1, 2]
    assert (found["mean_error"], found["pixels"], found["correlation"]) == (1, 126, None)


def test_a_mask_is_only_read_and_must_lie_on_the_results_grid(rng):
    save_nifti("scan.nii", rng.random((5, 6, 7)), np.eye(4))
    save_nifti("flipped.nii", np.ones((5, 6, 7)), np.diag([-1.0, 1, 1, 1]))
    save_nifti("empty.nii", np.zeros((5, 6, 7)), np.eye(4))
    words = "scan.nii", "-r", "scan.nii", "--within"
    assert "elsewhere in space" in refused(*words, "flipped.nii")
    assert "would replace" in refused(*words, "empty.nii", "--mask", "empty.nii")
    assert comparison(*words, "empty.nii")["mutual_information"] is None


@pytest.fixture
def cohort(rng):
    """Thirty scans of one head, each with its own gain. Three registrations are 6 mm off, and have the best PSNR."""
    radius = np.linalg.norm(np.indices((24, 24, 24)) - 11.5, axis=0)
    head = (blobs(rng, radius.shape, 4) + 4.0) * (radius < 9)
    affine = np.diag([3.0, 3, 3, 1])
    save_nifti("template.nii", head.astype(np.float32), affine)
    for number in map(str, range(30)):
        gain = 1 if number in SPOILT else rng.uniform(2, 3)
        shift = rng.integers(-2, 3, 3)
        scan = gain * (np.roll(head, shift, (0, 1, 2)) + rng.normal(0, 0.1, head.shape))
        save_nifti(f"{number}.nii", scan.astype(np.float32), affine)
        matrix = np.eye(4)
        matrix[:3, 3] = 3 * shift + [6 * (number in SPOILT), 0, 0]
        np.savetxt(f"{number}.txt", matrix)
    Path("template.nii").rename("template.hidden")
    return "batch", "{s}.nii", "-r", "template.hidden", "-t", "{s}.txt,ras", "-o", "out/{s}.nii"


def test_spoilt_registrations_come_first_and_an_update_reports_the_same(cohort):
    succeeds(*cohort, "--report", "qc/first.csv")
    found = rows("qc/first.csv")
    assert {Path(row["input"]).stem for row in found[:3]} == SPOILT
    assert ["mutual_information" in row["outlier"] for row in found] == [True] * 3 + [False] * 27
    assert min(float(row["psnr"]) for row in found[:3]) > max(float(row["psnr"]) for row in found[3:])
    succeeds(*cohort, "--skip-existing", "--report", "again.csv")
    assert rows("again.csv") == [row | {"status": "skipped"} for row in found]


def test_the_shares_outside_and_folded_are_those_of_the_mask_and_the_jacobian(rng):
    np.save("in.npy", rng.random((40, 50)))
    np.save("flow.npy", np.stack([6 * np.sin(np.indices((40, 50))[1] / 3), np.full((40, 50), 4)], axis=-1))
    succeeds("in.npy", "-t", "flow.npy", "--mask", "mask.npy", "--report", "report.csv")
    (row,) = rows("report.csv")
    slopes = np.gradient(np.load("flow.npy")[..., 0], axis=1)
    assert float(row["outside_share"]) == pytest.approx(1 - np.load("mask.npy").mean())
    assert float(row["folded_share"]) == pytest.approx((1 + slopes <= 0).mean())


def test_a_reference_that_only_gives_the_grid_leaves_a_report_without_scores():
    save_pictures("in", 1)
    np.save("grey.npy", picture(0)[..., 0])
    assert "no scores" in succeeds("in/0.png", "-r", "grey.npy", "--report", "report.html").stderr


def test_names_stay_text_in_a_csv_file():
    Image.fromarray(picture(0)).save("=1+1.png")
    warp("batch", "=1+1.png", "@absent.png", *STILL, "-o", "+out", "--report", "report.csv")
    failed, done = rows("report.csv")
    assert (failed["status"], failed["error"][:2]) == ("failed", "'@")
    assert (done["input"], done["output"]) == tuple(
        name.replace("/", os.sep) for name in ("./=1+1.png", "./+out/=1+1.png")
    )


def test_a_page_of_noisy_pictures_stays_small_and_keeps_those_of_the_worst(monkeypatch):
    monkeypatch.setattr(table, "MOST_PICTURED", 2)
    save_pictures("in", 3, (400, 400))
    succeeds("batch", "in", "-t", "shift:0,0", "-r", "in/1.png", "-o", "out", "--report", "report.html")
    data = json.loads(re.search('application/json">(.*)</script>', Path("report.html").read_text())[1])
    assert [len(job["pictures"]) for job in data["jobs"]] == [2, 2, 0]
    assert 500 * 2 * max(map(len, data["pictures"])) < 28e6


# Uses the page as a reader would, and leaves what it saw in the title.
PROBE = """<script>
(async () => {
  const names = () => [...document.querySelectorAll("tbody .name:not(.picture)")].map(cell => cell.firstChild.data);
  const seen = { ranked: names(), marks: [...body.children].map(row => row.className) };
  const [canvas, overlay] = [...overlays][0];
  await overlay.load();
  const reds = () => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
    .filter((value, index, all) => index % 4 == 0 && value - all[index + 1] > 150).length;
  const before = canvas.toDataURL();
  seen.edges = reds();
  canvas.click();
  seen.flicked = [before != canvas.toDataURL(), overlay.caption.textContent];
  edgesBox.click();
  seen.without = reds();
  [...document.querySelectorAll("th button")].find(button => button.textContent == "Job").click();
  seen.sorted = names();
  seen.foreign = document.querySelectorAll("img, b").length + performance.getEntriesByType("resource").length;
  document.title = encodeURIComponent(JSON.stringify(seen));
})();
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_works_in_a_browser(cohort, tmp_path):
    from urllib.parse import unquote

    odd = "<!--<script><img src=x>&amp;<b>"
    Path(f"{odd}.nii").touch()
    assert warp(*cohort, "--report", "qc.html").code == 1
    Path("probed.html").write_text(Path("qc.html").read_text().replace("</body>", f"{PROBE}</body>"))
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--virtual-time-budget=5000"]
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}/profile", "--dump-dom", "probed.html"]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    seen = json.loads(unquote(re.search("<title>(.*)</title>", page)[1]))
    assert seen["ranked"][0] == f"{odd}.nii"
    assert {Path(name).stem for name in seen["ranked"][1:4]} == SPOILT
    assert seen["marks"][:4] == ["failed", "outlier", "outlier", "outlier"]
    assert seen["edges"] > 500
    assert (seen["flicked"], seen["without"], seen["foreign"]) == ([True, "Reference, with its edges"], 0, 0)
    assert seen["sorted"][1:] == [f"{number}.nii" for number in range(30)]


def test_a_preview_shows_the_frame_of_the_reference_that_was_chosen():
    save_pictures("in", 3)
    Path("one").mkdir()
    shutil.copy("in/2.png", "one")
    for folder in ("in", "one"):
        chosen = ("in/%d.png", *STILL, "--frames", "2-2", "-o", "out/%d.png")
        succeeds(*chosen, "-r", f"{folder}/%d.png", "--preview", f"{folder}.png")
    np.testing.assert_array_equal(Image.open("in.png"), Image.open("one.png"))


def test_alpha_is_no_colour_in_a_reference_or_a_mask():
    first, second = picture(0), picture(1)
    marked = first[..., 0] > 128
    opaque = np.full(marked.shape, 255, np.uint8)
    Image.fromarray(first).save("in.png")
    Image.fromarray(np.dstack([second, opaque])).save("truth.png")
    Image.fromarray(np.dstack([marked * opaque, opaque])).save("mask.png")
    found = comparison("in.png", *STILL, "-r", "truth.png", "--within", "mask.png")
    assert found["pixels"] == marked.sum() < marked.size
    assert found["psnr"] == pytest.approx(metrics.peak_signal_noise_ratio(second[marked], first[marked]))


def test_an_infinite_reference_gives_strict_json():
    np.save("in.npy", np.ones((6, 7)))
    np.save("truth.npy", np.full((6, 7), np.inf))
    json.loads(succeeds("in.npy", *STILL, "-r", "truth.npy", "--compare", "--json").stdout, parse_constant=pytest.fail)


def compared(first, second, *flags):
    first.save("a.png")
    second.save("b.png")
    return succeeds("a.png", "-r", "b.png", *STILL, "--compare", "--json", *flags, "-o", "o.png").json["comparison"]


def test_alpha_is_not_scored():
    found = compared(*(Image.fromarray(picture(seed)).convert("RGBA") for seed in (0, 1)))
    assert found["psnr"] == pytest.approx(metrics.peak_signal_noise_ratio(picture(0), picture(1)))


def test_palette_masks_are_compared_by_index():
    labels = np.repeat(np.uint8([[0, 0, 1, 1, 1, 1, 0, 0]]), 8, axis=0)
    masks = Image.fromarray(labels), Image.fromarray(np.roll(labels, 1, axis=1))
    masks[0].putpalette([68, 1, 84, 33, 145, 140])
    masks[1].putpalette([0, 0, 0, 128, 0, 0])
    assert compared(*masks, "--mode", "nearest")["dice"] == pytest.approx(3 / 4)


def test_a_reordered_palette_is_the_same_mask():
    labels = np.repeat(np.uint8([[0, 0, 1, 1, 2, 2, 0, 0]]), 8, axis=0)
    masks = Image.fromarray(labels), Image.fromarray(2 - labels)
    masks[0].putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    masks[1].putpalette([0, 128, 0, 128, 0, 0, 0, 0, 0])
    assert compared(*masks, "--mode", "nearest")["dice"] == 1

"""A batch among files that it may or may not have written itself."""

import os
from pathlib import Path

import pytest

from support.batch import assert_shifted, names, save_pictures, save_shift
from support.cli import refused, succeeds

pytestmark = pytest.mark.usefixtures("here")
HALF = "--size", "50%"


def make_old(*paths):
    for path in paths:
        os.utime(path, (1e9, 1e9))


def test_update_replaces_no_original_that_is_named_like_a_result():
    save_pictures("in", 2)
    original = Path("in/1.png").rename("in/0_2.png")
    make_old(original)
    before = original.read_bytes()
    assert "may be another input" in refused("batch", "in/{n}.png", *HALF, "-o", "in/{n}_2.png", "--update")
    assert original.read_bytes() == before


@pytest.mark.parametrize("rerun", [["--update"], ["--skip-existing", "--mask", "masks/{n}.png"]])
def test_no_original_is_replaced_though_it_is_newer_than_its_namesake(rerun):
    save_pictures("in", 2)
    original = Path("in/1.png").rename("in/0_2.png")
    make_old("in/0.png")
    os.utime(original, (1.5e9, 1.5e9))
    save_shift("shift.npy", 1)
    before = original.read_bytes()
    assert "may be another input" in refused("batch", "in/{n}.png", "-t", "shift.npy", "-o", "in/{n}_2.png", *rerun)
    assert original.read_bytes() == before


def test_an_empty_result_does_not_hide_an_original_that_is_named_like_its_mask():
    save_pictures("in", 2)
    Path("in/1.png").rename("in/0_m.png")
    Path("in/0_w.png").touch()
    make_old("in/0.png")
    job = "batch", "in/{n}.png", "-t", "rotate:3", "-o", "in/{n}_w.png", "--mask", "in/{n}_m.png", "--skip-existing"
    assert "in/0_m.png: the output" in refused(*job).replace(os.sep, "/")


def test_two_spellings_of_a_folder_are_one_folder():
    save_pictures("in", 2)
    original = Path("in/1.png").rename("in/0.jpg")
    make_old("in/0.png")
    os.utime(original, (1.5e9, 1.5e9))
    save_shift("shift.npy", 1)
    inputs = "in/0.png", Path.cwd() / "in/*.jpg"
    words = "-t", "shift.npy", "--out-dir", "in", "--ext", "jpg", "--update"
    assert "may be another input" in refused("batch", *inputs, *words)


def test_current_results_beside_their_inputs_let_new_inputs_be_done():
    save_pictures("in", 2)
    later = Path("in/1.png").rename("later.png")
    make_old("in/0.png")
    job = "batch", "in/{n}.png", *HALF, "-o", "in/{n}_2.png", "--update"
    succeeds(*job)
    later.rename("in/1.png")
    succeeds(*job)
    assert names("in") == ["0.png", "0_2.png", "1.png", "1_2.png"]


def test_a_result_that_outlived_its_input_is_no_input():
    save_pictures("in", 2)
    job = "batch", "in/{x:**}", *HALF, "--out-dir", "in/small", "--update"
    succeeds(*job)
    Path("in/0.png").unlink()
    succeeds(*job)
    assert names("in/small") == ["0.png", "1.png"]


@pytest.mark.posix
def test_update_notices_a_link_to_another_field():
    save_pictures("in", 1)
    save_shift("one.npy", 1)
    save_shift("two.npy", 2)
    job = "batch", "in", "--padding", "wrap", "--out-dir", "out", "--update", "-t"
    succeeds(*job, "one.npy")
    make_old("in/0.png", "one.npy", "two.npy")
    os.utime("out/0.png", (1.5e9, 1.5e9))
    Path("latest.npy").symlink_to("two.npy")
    succeeds(*job, "latest.npy")
    assert_shifted("out/0.png", 0, 2)


def test_a_mask_column_replaces_no_segmentation():
    save_pictures("in", 2)
    before = Path("in/1.png").read_bytes()
    Path("jobs.csv").write_text("input,mask,output\nin/0.png,in/1.png,out/0.png\n")
    assert "names an output" in refused("batch", "--manifest", "jobs.csv", *HALF)
    assert Path("in/1.png").read_bytes() == before


def test_masks_keep_the_subfolders_of_their_results():
    for scene in ("alley", "cave"):
        save_pictures(f"in/{scene}", 1)
    succeeds("batch", "in/{s}/{n}.png", "-t", "rotate:3", "--out-dir", "out", "--mask", "masks")
    assert names("masks") == names("out") == ["alley", "cave"]


@pytest.mark.parametrize("cell", ["40.0", "40.00", "4.0E+01"])
def test_a_whole_number_as_pandas_or_a_spreadsheet_writes_it(cell):
    save_pictures("in", 1)
    Path("jobs.csv").write_text(f"input,output,quality\nin/0.png,a.jpg,{cell}\n")
    succeeds("batch", "--manifest", "jobs.csv", *HALF)
    succeeds("in/0.png", *HALF, "--quality", 40, "-o", "b.jpg")
    assert Path("a.jpg").read_bytes() == Path("b.jpg").read_bytes()


@pytest.mark.parametrize("output", ["out/{s}/", "out/"])
def test_a_pattern_of_folders_takes_the_images_in_them(output):
    save_pictures("in/alley", 2)
    save_pictures("in/cave", 1)
    Path("in/cave/notes.txt").write_text("no image")
    save_shift("shift.npy", 1)
    succeeds("batch", "in/{s}/", "-t", "shift.npy", "--padding", "wrap", "-o", output)
    assert (names("out/alley"), names("out/cave")) == (["0.png", "1.png"], ["0.png"])
    assert_shifted("out/alley/1.png", 1, 1)


def test_a_dash_is_no_folder():
    save_pictures("in", 1)
    assert "standard output" in refused("batch", "in", *HALF, "-o", "-")


def test_inputs_below_the_output_folder_are_inputs(here, monkeypatch):
    save_pictures("work/raw", 1)
    save_pictures("more", 2)
    monkeypatch.chdir("work")
    succeeds("batch", "raw/{n}.png", "../more/1.png", *HALF, "--out-dir", ".", "--update")
    assert names(".") == ["0.png", "1.png", "raw"]

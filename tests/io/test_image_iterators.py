import colorsys
import threading

import numpy as np
import pytest
from gluonx.gluon.data.vision import ImageRecordDataset

from gluonx import MXNetError, image, io, recordio
from gluonx.io._pixels import shifted_hls

PIXELS = np.random.default_rng(0).integers(60, 160, (12, 16, 3), "uint8")


def write(path, records):
    with recordio.MXIndexedRecordIO(path.with_suffix(".idx"), path, "w") as writer:
        for key, record in records.items():
            writer.write_idx(key, record)
    return path


def packed(key, label=None):
    return recordio.pack_img((0, key if label is None else label, key, 0), PIXELS[..., ::-1], img_fmt=".png")


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "a.rec", {key: packed(key) for key in range(20)})


def records(path, **options):
    return io.ImageRecordIter(**{"path_imgrec": path, "data_shape": (3, 8, 8), "batch_size": 20} | options)


def epoch(iterator, field="label"):
    values = np.concatenate([getattr(batch, field)[0].asnumpy() for batch in iterator])
    iterator.reset()
    return values


def test_each_epoch_has_a_new_order_that_the_seed_decides(path):
    iterator = records(path, shuffle=True, batch_size=5)
    first, second = epoch(iterator).tolist(), epoch(iterator).tolist()
    assert first != second and sorted(first) == sorted(second) == [*range(20)]
    assert epoch(records(path, shuffle=True)).tolist() == first != epoch(records(path, shuffle=True, seed=1)).tolist()


def test_resetting_early_and_padding_without_rounding(path):
    iterator = records(path, batch_size=8, round_batch=False)
    iterator.reset()
    iterator.next()
    iterator.reset()
    *_, last = batches = list(iterator)
    assert ([batch.pad for batch in batches], last.index[:4].tolist()) == ([0, 0, 4], [16, 17, 18, 19])
    assert epoch(records(path, batch_size=45)).tolist() == [*range(20), *range(20), *range(5)]


@pytest.mark.parametrize(
    "options",
    [
        *[{name: True} for name in ("rand_crop", "rand_mirror")],
        *[{name: 0.4} for name in ("brightness", "contrast", "saturation", "pca_noise", "max_random_contrast")],
        *[{name: 30} for name in ("random_h", "random_s", "random_l", "max_rotate_angle", "max_random_illumination")],
        {"max_shear_ratio": 0.4},
        {"max_aspect_ratio": 0.4},
        {"min_random_scale": 0.5},
        {"min_crop_size": 4, "max_crop_size": 12},
        {"random_resized_crop": True, "min_random_area": 0.1},
        {"resize": 9, "inter_method": 10},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_random_step_varies_and_repeats_with_any_number_of_threads(path, options):
    iterator = records(path, **options)
    first = epoch(iterator, "data")
    assert first.std(0).max() > 0 and (first != epoch(iterator, "data")).any()
    np.testing.assert_array_equal(epoch(records(path, **options, preprocess_threads=1, batch_size=4), "data"), first)


def test_seed_aug_repeats_in_each_epoch(path):
    iterator = records(path, rand_crop=True, seed_aug=1)
    first = epoch(iterator, "data")
    np.testing.assert_array_equal(epoch(iterator, "data"), first)
    assert (first != epoch(records(path, rand_crop=True, seed_aug=2), "data")).any()


def test_random_crops_are_parts_of_the_image_and_brightness_is_in_range(path):
    windows = np.lib.stride_tricks.sliding_window_view(PIXELS, (8, 8), (0, 1))
    for crop in epoch(records(path, rand_crop=True), "data"):
        assert (windows == crop).all((2, 3, 4)).any()
    factors = epoch(records(path, brightness=0.4), "data").mean((1, 2, 3)) / windows[2, 4].mean()
    assert 0.59 < factors.min() < 0.8 and 1.2 < factors.max() < 1.41


def test_shifting_in_hls_agrees_with_colorsys():
    pixels = PIXELS[:3]
    hls = np.rint([np.multiply(colorsys.rgb_to_hls(*pixel / 255), (180, 255, 255)) for pixel in pixels.reshape(-1, 3)])
    wanted = [colorsys.hls_to_rgb(*each) for each in ((hls + (20, -9, 30)) / (180, 255, 255)).clip(0, 1)]
    # A tie in rounding the hue or the lightness may fall either way.
    np.testing.assert_allclose(shifted_hls(pixels, 20, -9, 30).reshape(-1, 3), 255 * np.array(wanted), atol=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"and_mirror": True}, "no option and_mirror. Did you mean rand_mirror"),
        ({"data_shape": None}, "needs the option data_shape"),
        ({"data_shape": (8, 8, 3)}, "channels, height"),
        ({"batch_size": 0}, "batch_size must be a positive"),
        ({"shuffle": "maybe"}, "shuffle must be True or False"),
        ({"aug_seq": "det_aug_default"}, "aug_seq"),
        ({"random_resized_crop": True, "rand_crop": True}, "job of rand_crop"),
        ({"max_crop_size": 9}, "min_crop_size"),
        ({"min_crop_size": 9, "max_crop_size": 99}, r"a\.rec.*max_crop_size"),
        ({"label_width": 2}, r"a\.rec.*has 1 labels"),
        ({"num_parts": 2, "part_index": 2}, "part_index"),
        ({"num_parts": 99, "part_index": 1}, "no image in part 1"),
        ({"std_g": 0}, "std_g"),
        ({"dtype": "uint8", "mean_r": 9, "scale": 2}, "scale, mean_r with dtype uint8"),
        ({"min_random_area": 0.5}, "min_random_area without random_resized_crop"),
        ({"rotate": 5, "max_rotate_angle": 9}, "max_rotate_angle with rotate"),
    ],
)
def test_bad_options_are_named(path, options, message):
    with pytest.raises(ValueError, match=message):
        records(path, **options)


def test_image_iter_refuses_what_it_would_not_use(path):
    with pytest.raises(ValueError, match="use rand_crop with aug_list"):
        image.ImageIter(1, (3, 12, 16), path_imgrec=path, aug_list=[], rand_crop=True, rand_mirror=False)
    with pytest.raises(MXNetError, match=r"label_width is 2.*has 1"):
        image.ImageIter(1, (3, 12, 16), 2, path_imgrec=path).next()


def test_parts_hold_every_image_once_and_share_a_mean_image(tmp_path):
    grey = {key: recordio.pack_img((0, key, key, 0), np.full((8, 8), key), img_fmt=".png") for key in range(11)}
    path = write(tmp_path / "a.rec", grey)
    for make in (io.ImageRecordIter, image.ImageIter):
        for index in (None, path.with_suffix(".idx")):
            options = {"path_imgrec": path, "path_imgidx": index, "batch_size": 1, "data_shape": (3, 8, 8)}
            parts = [epoch(make(**options, num_parts=3, part_index=part)) for part in range(3)]
            assert np.concatenate(parts).tolist() == [*range(11)]
    assert records(path, num_parts=3, mean_img=tmp_path / "mean").next().data[0][0].mean() == -5


def test_records_that_share_a_key_or_an_id_are_kept_apart_or_refused(tmp_path):
    path, index, listing = (tmp_path / f"a.{extension}" for extension in ("rec", "idx", "lst"))
    with recordio.MXIndexedRecordIO(index, path, "w") as writer:
        for label in range(6):
            writer.write_idx(label % 3, packed(label % 3, label))
    assert epoch(records(path, path_imgidx=index, batch_size=6)).tolist() == [*range(6)]
    assert [label for _, label in ImageRecordDataset(path)] == [*range(6)]
    with pytest.raises(MXNetError, match=r"a\.idx.*several records with the key"):
        image.ImageIter(1, (3, 8, 8), path_imgrec=path, path_imgidx=index)
    listing.write_text("".join(f"{key}\t{key}\tx.png\n" for key in range(6)))
    for make in (io.ImageRecordIter, image.ImageIter):
        with pytest.raises(MXNetError, match=r"a\.rec.*the id 0"):
            make(batch_size=1, data_shape=(3, 8, 8), path_imgrec=path, path_imglist=listing)


def test_image_record_iter_reads_only_the_labels_of_a_list(tmp_path):
    path, listing = write(tmp_path / "a.rec", {key: packed(key) for key in range(2)}), tmp_path / "a.lst"
    for text, wanted in {"1\t6\n0\t5": [5, 6], "0\t5\t7\n1\t6\t8": [[5, 7], [6, 8]], "0 5 a b\n1 6 c": [5, 6]}.items():
        listing.write_text(text)
        iterator = records(path, path_imglist=listing, batch_size=2, label_width=np.size(wanted[0]))
        assert epoch(iterator).tolist() == wanted
    for text, cause in {
        "0\t5\n1\t6\n0\t7": "line 3 has the key 0",
        f"0\t{2**24 + 1}": "float32",
        "0": "line 1",
    }.items():
        listing.write_text(text)
        with pytest.raises(MXNetError, match=rf"a\.lst.*{cause}"):
            records(path, path_imglist=listing)


def test_a_folder_of_record_files(path):
    write(path.with_name("b.rec"), {20: packed(20)})
    assert epoch(records(path.parent, batch_size=7)).tolist() == [*range(21)]


def test_a_broken_image_is_named_and_can_be_passed(tmp_path):
    path = write(tmp_path / "a.rec", {0: packed(0), 1: packed(1)[:99], 2: packed(2)})
    for iterator in (records(path, batch_size=1), image.ImageIter(1, (3, 8, 8), path_imgrec=path)):
        iterator.next()
        with pytest.raises(MXNetError, match=r"record .*a\.rec.*truncated"):
            iterator.next()
        assert epoch(iterator).tolist() == [2]


@pytest.mark.parametrize(("size", "cause"), [(0, "empty"), (2, "truncated"), (-5, "truncated")])
@pytest.mark.parametrize("indexed", [False, True])
def test_a_truncated_file_fails_at_the_start(path, size, cause, indexed):
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(MXNetError, match=rf"a\.rec.*{cause}"):
        records(path, batch_size=1, path_imgidx=path.with_suffix(".idx") if indexed else None)


@pytest.mark.parametrize("index", ["present", "missing", "not given"])
def test_insightfaces_records_of_ranges_are_passed_over(tmp_path, index):
    ranges = {0: [4, 6], 4: [1, 3], 5: [3, 4]}
    path = write(
        tmp_path / "train.rec",
        {key: packed(key, [key // 3, 1]) for key in (1, 2, 3, 9)}
        | {key: recordio.pack((0, label, key, 0), b"") for key, label in ranges.items()},
    )
    if index == "missing":
        path.with_suffix(".idx").unlink()
    options = {"path_imgidx": None if index == "not given" else path.with_suffix(".idx"), "label_width": 2}
    for iterator in (
        records(path, batch_size=1, **options),
        image.ImageIter(1, (3, 8, 8), path_imgrec=path, **options),
    ):
        assert epoch(iterator).tolist() == [[0, 1], [0, 1], [1, 1], [3, 1]]
    with pytest.raises(MXNetError, match=r"record 0 .*InsightFace"):
        ImageRecordDataset(path)[4]


def test_the_threads_end_with_the_iterator(path):
    before = set(threading.enumerate())
    iterator = records(path, batch_size=1)
    threads = set(threading.enumerate()) - before
    del iterator
    for thread in threads:
        thread.join(30)
    assert threads and not any(thread.is_alive() for thread in threads)


def test_image_iter_shuffles_without_an_index_and_rolls_over_every_image(path):
    iterator = image.ImageIter(6, (3, 8, 8), path_imgrec=path, shuffle=True, last_batch_handle="roll_over")
    seen = np.concatenate([epoch(iterator) for _ in range(3)]).tolist()
    assert seen[:18] != sorted(seen[:18]) and sorted(seen) == sorted([*range(20)] * 3)


def test_image_iter_names_a_wrong_shape_and_a_bad_list(path):
    with pytest.raises(MXNetError, match=r"record 0 .*crops or resizes"):
        image.ImageIter(1, (3, 8, 8), path_imgrec=path, aug_list=[]).next()
    for text, cause in {"0\t1\ta.png\n1\tcat\tb.png": "line 2", "0\t1\ta.png\n0\t1\tb.png": "key 0"}.items():
        path.with_suffix(".lst").write_text(text)
        with pytest.raises(MXNetError, match=rf"a\.lst.*{cause}"):
            image.ImageIter(1, (3, 8, 8), path_imglist=path.with_suffix(".lst"))

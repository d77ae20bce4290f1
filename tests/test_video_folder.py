import numpy as np
import pytest
from PIL import Image

from tests.awkward_videos import draw_frame, read_frame
from vdlib.video import Header, VideoError, VideoWarning, iter_frames, read_header, read_video

pytestmark = pytest.mark.filterwarnings("error")


def write(folder, count, suffix="jpg"):
    paths = [folder / f"{index}.{suffix}" for index in range(count)]
    for index, path in enumerate(paths):
        Image.fromarray(draw_frame(index)).save(path)
    return paths


def shown(frames):
    return [index if upright else None for index, upright in map(read_frame, frames)]


def test_pictures_are_read_in_number_order_at_the_size_of_the_first(tmp_path):
    paths = write(tmp_path, 12)
    Image.fromarray(draw_frame(5, (200, 60))).convert("L").save(paths[5])
    (tmp_path / "Thumbs.db").write_bytes(b"not a picture")
    video = read_video(tmp_path)
    assert shown(video.frames) == list(range(12)) and video.frames.shape == (12, 96, 128, 3)
    np.testing.assert_allclose(video.times_s, np.arange(12) / 24)
    assert read_header(tmp_path) == Header(128, 96, "jpeg", 12, 24)


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tif", "webp"])
@pytest.mark.parametrize("wanted", [range(8), [0, 5], [7], []])
def test_neighbour_stands_in_for_a_damaged_picture_in_any_read(tmp_path, suffix, wanted):
    paths = write(tmp_path, 8, suffix)
    paths[0].write_bytes(b"")
    paths[4].write_bytes(b"<html>")
    paths[5].write_bytes(paths[5].read_bytes()[:-100])
    with pytest.warns(VideoWarning) as caught:
        pictures = [picture for _, picture in iter_frames(tmp_path, (50, 70), wanted)]
    assert len(caught) == 1 and caught[0].message.cause.startswith("3 of its 8 pictures")
    assert [index for index, picture in enumerate(pictures) if picture is not None] == list(wanted)
    assert shown(pictures[i] for i in wanted) == [[1, 1, 2, 3, 3, 3, 6, 7][i] for i in wanted]


def test_sixteen_bit_grey_is_scaled(tmp_path):
    Image.fromarray(np.full((8, 8), 100 * 257, np.uint16)).save(tmp_path / "0.png")
    assert (read_video(tmp_path).frames == 100).all()


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    Image.fromarray(np.rot90(draw_frame(3))).save(tmp_path / "0.jpg", exif=exif)
    assert shown(read_video(tmp_path).frames) == [3]
    assert read_header(tmp_path).width == 128


@pytest.mark.parametrize("read", [read_header, read_video])
def test_folder_with_nothing_to_read_is_refused(tmp_path, read):
    with pytest.raises(VideoError, match="a folder"):
        read(tmp_path)
    (tmp_path / "0.jpg").write_bytes(b"<html>")
    with pytest.raises(VideoError, match="none of its 1 pictures"):
        read(tmp_path)


@pytest.mark.parametrize("size", [(8193, 1), (14000, 14000)])
def test_oversized_picture_is_refused_even_if_not_wanted(tmp_path, size):
    write(tmp_path, 1)
    Image.new("1", size).save(tmp_path / "1.png", compress_level=1)
    with pytest.raises(VideoError, match="8192"):
        list(iter_frames(tmp_path, wanted=[0]))

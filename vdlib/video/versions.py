"""The versions of the libraries that decoded pixels depend on."""

import av

from vdlib.digest import get_library_versions


def get_decoder_versions() -> dict[str, object]:
    """Includes FFmpeg's, since one release of av can be built against several."""
    return {
        **get_library_versions("av", "pillow"),
        "ffmpeg": av.ffmpeg_version_info,
        **av.library_versions,
    }

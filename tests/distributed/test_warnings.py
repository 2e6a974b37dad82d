import threading
import warnings

import pytest

from raggedpc._basics.warning_log import recorded_warnings
from raggedpc.distributed import map_tiles
from tests.distributed.support import in_files, terrain


def test_a_warning_of_every_tile_reaches_the_caller_once(client, tmp_path):
    def grumble(tile):
        warnings.warn("too flat", RuntimeWarning, stacklevel=1)
        return tile

    folder = in_files(terrain(100), tmp_path / "in")
    with pytest.warns(RuntimeWarning, match="too flat") as caught:
        map_tiles(grumble, folder, tmp_path / "out.parquet", tile_size=6, halo=0, client=client)
    assert [item.filename for item in caught if item.category is RuntimeWarning] == [__file__]


def test_threads_that_overlap_keep_their_own_warnings():
    show, inside, outlived, theirs = warnings.showwarning, threading.Event(), threading.Event(), []

    def other():
        with recorded_warnings() as log:
            inside.set()
            outlived.wait()
            warnings.warn("theirs", stacklevel=1)
        theirs.extend(log)

    thread = threading.Thread(target=other, daemon=True)
    with recorded_warnings() as ours:
        thread.start()
        inside.wait()
        warnings.warn("ours", stacklevel=1)
    outlived.set()
    thread.join()
    assert [list(map(str, log)) for log in (ours, theirs)] == [["ours"], ["theirs"]]
    assert warnings.showwarning is show

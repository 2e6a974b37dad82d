"""One cloud of a large Parquet file, by what is decoded for it."""

import multiprocessing
import os

import numpy as np
import pytest

pytest.importorskip("cachetools")

from cachetools import LRUCache

import raggedpc
from raggedpc._io import recent
from raggedpc._io.formats.parquet import file, schema
from tests.io.support import assert_same, needs_io_extra, sweep

pytestmark = needs_io_extra
SIZE = 1024


def batch(clouds, seed=0):
    pc = sweep(clouds * SIZE, seed)
    metadata = [{"number": number} for number in range(clouds)]
    splits = np.arange(clouds + 1) * SIZE
    return raggedpc.RaggedPointCloud(pc.points, splits, attributes=pc.attributes, metadata=metadata)


def stored(path, pc, *, crowded=False):
    """With `crowded`, in the large row groups that the first release wrote."""
    with pytest.MonkeyPatch.context() as patch:
        if crowded:
            patch.setattr(schema, "SHARED_GROUP_POINTS", 1 << 17)
        raggedpc.write(path, pc, overwrite=True)
    os.utime(path, (0, 0))  # Nothing is kept of a file just written.
    return raggedpc.open_dataset(path)


@pytest.fixture
def decoded(monkeypatch):
    """The number of clouds in each table that is decoded, the index's among them."""
    reader, sizes = schema.parquet().ParquetFile, []

    def counted(method):
        def call(*arguments, **options):
            sizes.append(len(table := method(*arguments, **options)))
            return table

        return call

    monkeypatch.setattr(reader, "read", counted(reader.read))
    monkeypatch.setattr(file.File, "read_groups", counted(file.File.read_groups))
    return sizes


@pytest.mark.parametrize(("crowded", "most"), [(False, 4 * 300), (True, 300)])
def test_a_shuffled_epoch_decodes_little(crowded, most, tmp_path, decoded):
    pc = batch(300)
    dataset = stored(tmp_path / "a.parquet", pc, crowded=crowded)
    dataset[0].points[:] = 0
    decoded.clear()
    for index in np.random.default_rng(0).permutation(300):
        item = dataset[index]
        assert np.array_equal(item.points, pc[index].points)
        assert item.metadata == ({"number": index},)
    assert sum(decoded) <= most
    assert_same(dataset[250:3:-41], pc[250:3:-41])


def test_what_is_kept_is_bounded(tmp_path, monkeypatch):
    entries = LRUCache(3 << 20, recent._entries.getsizeof)
    monkeypatch.setattr(recent, "_entries", entries)
    dataset = stored(tmp_path / "a.parquet", batch(400), crowded=True)
    assert [dataset[index].num_points for index in (0, 130, 260)] == [SIZE] * 3
    assert 2 << 20 <= entries.currsize <= 3 << 20


def test_a_replaced_file_is_decoded_anew(tmp_path):
    dataset = stored(tmp_path / "a.parquet", batch(20), crowded=True)
    assert_same(dataset[3], batch(20)[3])
    stored(tmp_path / "a.parquet", batch(10, seed=1), crowded=True)
    assert_same(dataset[3], batch(10, seed=1)[3])
    with pytest.raises(ValueError, match="lost clouds"):
        dataset[15]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("crowded", [False, True])
def test_forked_workers_share_what_the_parent_kept(crowded, tmp_path):
    pc = batch(40)
    dataset = stored(tmp_path / "a.parquet", pc, crowded=crowded)
    assert_same(dataset[:], pc)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        items = pool.map_async(dataset.__getitem__, range(40)).get(60)
    assert_same(raggedpc.RaggedPointCloud.concatenate(items), pc)

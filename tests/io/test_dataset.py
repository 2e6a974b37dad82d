import pickle

import numpy as np
import pytest

import raggedpc
from tests.io.support import assert_same, needs_io_extra, saved, sweep

pytestmark = needs_io_extra
COUNTS = [5, 30, 2, 0, 7, 4, 9]


@pytest.fixture
def folder(tmp_path):
    clouds = [sweep(count, seed) for seed, count in enumerate(COUNTS)]
    raggedpc.write(tmp_path / "0.bin", clouds[0])
    raggedpc.write(tmp_path / "1.npy", clouds[1])
    raggedpc.write(tmp_path / "2.parquet", raggedpc.RaggedPointCloud.concatenate(clouds[2:6]))
    raggedpc.write(tmp_path / "3.parquet", raggedpc.RaggedPointCloud.from_list([]))
    raggedpc.write(tmp_path / "4.ply", clouds[6])
    return tmp_path


def test_it_is_the_sequence_of_the_clouds_that_read_gives(folder):
    dataset, whole = raggedpc.open_dataset(folder), raggedpc.read(folder)
    assert (len(dataset), len(dataset.paths)) == (7, 5)
    assert [pc.num_points for pc in dataset] == COUNTS
    for index in (0, np.int64(4), -1, slice(1, 5), slice(None, None, -2)):
        assert_same(dataset[index], whole[index])
        assert dataset[index].metadata == whole[index].metadata
    assert len(dataset[3:3]) == 0
    with pytest.raises(IndexError, match="7 clouds"):
        dataset[7]
    with pytest.raises(TypeError, match="index"):
        dataset["0.bin"]


def test_it_is_lazy_and_pickles(folder, monkeypatch):
    saved(folder / "5.laz", "damaged")
    monkeypatch.chdir(folder)
    dataset = pickle.loads(pickle.dumps(raggedpc.open_dataset("*", attributes=[])))
    monkeypatch.chdir(folder.parent)
    assert (len(dataset), dataset[1].num_points, dict(dataset[1].attributes)) == (8, 30, {})
    with pytest.raises(ValueError, match=r"5\.laz"):
        dataset[7]


def test_batches_fill_a_budget_and_never_cut_a_cloud(folder):
    dataset = raggedpc.open_dataset(folder)
    batches = [batch.counts.tolist() for batch in dataset.batches(max_points=13)]
    assert batches == [[5], [30], [2, 0, 7, 4], [9]]
    with pytest.raises(ValueError, match="max_points"):
        dataset.batches(max_points=0)


def test_shuffled_batches_have_each_cloud_once_and_repeat_with_their_seed(folder):
    dataset, whole = raggedpc.open_dataset(folder), raggedpc.read(folder)

    def order(seed):
        batches = list(dataset.batches(max_points=16, shuffle=True, seed=seed))
        assert all(batch.num_points <= 16 or len(batch) == 1 for batch in batches)
        joined = raggedpc.RaggedPointCloud.concatenate(batches)
        clouds = [COUNTS.index(count) for count in joined.counts]
        assert_same(joined, whole[clouds])
        return clouds

    assert sorted(order(1)) == list(range(7))
    assert order(1) == order(1) != order(2)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_data_loader_takes_it(folder):
    torch = pytest.importorskip("torch")
    loader = torch.utils.data.DataLoader(
        raggedpc.open_dataset(folder),
        batch_size=4,
        num_workers=1,
        timeout=60,
        collate_fn=raggedpc.RaggedPointCloud.concatenate,
    )
    assert [batch.counts.tolist() for batch in loader] == [COUNTS[:4], COUNTS[4:]]

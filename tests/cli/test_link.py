import os
import pty

import numpy as np
import pytest

from pylsaspk.files.lists import read_speakers


def save_clustered_vectors(ids, cluster_size):
    centroids = np.repeat(np.eye(64)[: len(ids) // cluster_size], cluster_size, axis=0)
    vectors = centroids + 0.02 * np.random.default_rng(0).normal(size=centroids.shape)
    np.savez("vectors.npz", **dict(zip(ids, vectors, strict=True)))


@pytest.mark.parametrize("cluster_size", [1, 4])
@pytest.mark.parametrize("name", ["people", "people.csv", "people.parquet"])
def test_link_output_reads_back_as_speaker_list(run, name, cluster_size):
    ids = [f"=Lee,Ann; call {k}" for k in range(24)]
    save_clustered_vectors(ids, cluster_size)
    assert run(f"link --data vectors.npz --out {name}")[0] == 0
    expected = [ids[start : start + cluster_size] for start in range(0, 24, cluster_size)]
    assert list(read_speakers(name).values()) == expected


def test_link_escapes_control_characters_on_terminal(run):
    save_clustered_vectors(["\x1b]0;title\x07", *(f"call{k}" for k in range(23))], 4)
    controller, terminal = pty.openpty()
    with os.fdopen(controller, "rb", buffering=0) as screen, os.fdopen(terminal, "wb"):
        assert run(f"link --data vectors.npz --out /dev/fd/{terminal}")[0] == 0
        assert screen.read(4096).startswith(rb'"\x1b]0;title\x07" person1')

"""The table of benchmark tasks, and the location of their prepared data."""

import os
from dataclasses import dataclass
from pathlib import Path

#: The environment variable that overrides the cache directory.
CACHE_VARIABLE = "PYLSASPK_CACHE"


@dataclass(frozen=True)
class Task:
    """A public corpus at a fixed commit, with a versioned protocol.

    Attributes:
        name: The name that commands accept.
        version: The version of the protocol. Results of different versions are not comparable.
        description: The data and the conditions, in a few words.
        repository: The GitHub repository of the corpus, as ``owner/name``.
        commit: The commit that the recipe reads.
        download_mb: The approximate size of the commit's zip archive, in megabytes.
        license: The terms of use of the data.
        credit: The makers of the corpus.
        fingerprint: The result of `compute_fingerprint` on the prepared directory.
    """

    name: str
    version: int
    description: str
    repository: str
    commit: str
    download_mb: int
    license: str
    credit: str
    fingerprint: str

    @property
    def directory(self) -> Path:
        """The protocol directory, which exists only once the task is completely prepared."""
        return get_cache_directory() / "tasks" / f"v{self.version}" / self.name


def get_cache_directory() -> Path:
    """Return the directory of downloads and prepared tasks."""
    from platformdirs import user_cache_path

    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("pylsaspk")).expanduser()


_TASK_LIST = (
    Task(
        name="digits",
        version=1,
        description="Spoken digits, 6 speakers",
        repository="Jakobovski/free-spoken-digit-dataset",
        commit="26eb9aaf76e81b692f806f9140c2d2777410d7a1",
        download_mb=16,
        license="CC BY-SA 4.0",
        credit="Free Spoken Digit Dataset, by Zohar Jackson and contributors",
        fingerprint="dd82677e93053ef9a36ab2507b677944",
    ),
    Task(
        name="audiomnist",
        version=1,
        description="Spoken digits, 60 speakers; clean, noisy, telephone",
        repository="soerenab/AudioMNIST",
        commit="630d7dab4c040882834de6fa21baf9a60372accd",
        download_mb=990,
        license="MIT",
        credit="AudioMNIST, by Becker, Vielhaben, Ackermann, Müller, Lapuschkin and Samek (2023)",
        fingerprint="d67a6a51d30f34c8854dcfd4aedbe03f",
    ),
    Task(
        name="harper-valley",
        version=1,
        description="Bank calls on different days; transcripts and audio",
        repository="cricketclub/gridspace-stanford-harper-valley",
        commit="0bd721e877c4a85d8c13ff837e68661ea6200a98",
        download_mb=690,
        license="CC BY 4.0",
        credit="HarperValleyBank, by Wu, Nafziger, Scodary and Maas (2020)",
        fingerprint="e2681c0c82576cf9c3a2852fde310b5f",
    ),
    Task(
        name="switchboard",
        version=1,
        description="Telephone transcripts; same topic, 16 enrollment sides",
        repository="cgpotts/swda",
        commit="3baa1fe49ebfa0fdb340eb6f69ee770836901cd9",
        download_mb=14,
        license="Non-commercial use only",
        credit="Switchboard-1 (Texas Instruments, LDC), through the Switchboard Dialog Act Corpus "
        "of Jurafsky, Shriberg and Biasca (1997), as distributed by Christopher Potts",
        fingerprint="16dbf7b0e5d1617ec212a283ecfb5865",
    ),
    Task(
        name="ami",
        version=1,
        description="Meeting transcripts; same role",
        repository="Yale-LILY/QMSum",
        commit="83d7768c1f2b4dfeb091385d3dc7e239b8e5bb7e",
        download_mb=30,
        license="CC BY 4.0 (AMI), MIT (QMSum)",
        credit="The AMI Meeting Corpus, through QMSum, by Zhong and others (2021)",
        fingerprint="41d21d70c8c814a7b61185f3161786f3",
    ),
)
TASKS = {task.name: task for task in _TASK_LIST}

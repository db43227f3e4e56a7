"""Games per second and bytes per game of `pyramid dataset`, compared with Minari's own writers."""

import os
import sys
import tempfile
import time
from importlib.util import find_spec

import minari
from minari.dataset.minari_storage import MinariStorage

from pyramid_env import TRAINING_SEEDS
from pyramid_training.dataset import record_dataset


def print_row(name, game_count, start, storage):
    seconds, cpu = time.perf_counter() - start[0], time.process_time() - start[1]
    stats = [path.stat() for path in storage.data_path.rglob("*")]
    file_bytes = sum(path.stat().st_size for path in storage.data_path.rglob("*.*"))
    disk_bytes = sum(512 * stat.st_blocks for stat in stats)
    print(
        f"{name:24} {game_count / seconds:8,.0f} games/s {1e3 * cpu / game_count:6.2f} ms of CPU "
        f"{file_bytes / game_count:8,.0f} bytes {disk_bytes / game_count:8,.0f} on disk"
    )


def main(game_count=2000):
    with tempfile.TemporaryDirectory() as directory:
        os.environ["MINARI_DATASETS_PATH"] = directory
        for agent in ("solver", "tips"):
            record_dataset(agent, seeds=TRAINING_SEEDS[:9], dataset_id=f"warm-{agent}-v0")
            start = time.perf_counter(), time.process_time()
            dataset = record_dataset(agent, seeds=TRAINING_SEEDS[:game_count])
            print_row(agent, game_count, start, dataset.storage)

        keys = "observations", "actions", "rewards", "terminations", "truncations", "infos"
        episodes = [
            minari.data_collector.EpisodeBuffer(**{key: getattr(episode, key) for key in keys})
            for episode in dataset.iterate_episodes(range(game_count // 4))
        ]
        for data_format in ["arrow", "hdf5"] if find_spec("h5py") else ["arrow"]:
            path = f"{directory}/{data_format}"
            storage = MinariStorage.new(path, env_spec=dataset.env_spec, data_format=data_format)
            start = time.perf_counter(), time.process_time()
            storage.update_episodes(episodes)
            print_row(f"tips, by Minari's {data_format}", len(episodes), start, storage)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

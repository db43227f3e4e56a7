"""A run's metrics after each rollout: to CSV, to TensorBoard, and to the user's callback."""

import csv
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from torch.utils.tensorboard import SummaryWriter

from pyramid_env.support.files import annotate_write_errors, write_atomically
from pyramid_training.learning.runs import METRICS, TENSORBOARD_DIRECTORY, Callback, Run

# New columns go at the end, so that the rows of an older run stay aligned.
COLUMNS = (
    *("steps", "seconds", "time/steps_per_second", "rollout/win_rate", "train/learning_rate"),
    *("train/policy_loss", "train/value_loss", "train/teacher_loss", "train/entropy"),
    *("train/approx_kl", "validation/win_rate", "validation/share_of_bound"),
    *("train/clip_fraction", "train/explained_variance", "train/auxiliary_loss"),
)

type MetricsLogger = Callable[[Run, dict[str, float], dict[str, float]], None]


@contextmanager
def open_metrics_log(run: Run, callback: Callback | None) -> Iterator[MetricsLogger]:
    """Yield a function of the run, its training metrics and any validation scores.

    The rows that a killed process wrote after its last checkpoint are dropped.
    """
    path = run.folder / METRICS
    lines = path.read_text(encoding="utf-8").split("\n")[:-1] if path.exists() else []
    rows = [row for row in csv.DictReader(lines) if row["steps"].isdecimal()]
    with write_atomically(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(row for row in rows if int(row["steps"]) <= run.steps)
    with (
        path.open("a", buffering=1, encoding="utf-8") as file,
        SummaryWriter(str(run.folder / TENSORBOARD_DIRECTORY), purge_step=run.steps + 1) as board,
    ):
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")

        def log_metrics(run: Run, metrics: dict[str, float], scores: dict[str, float]) -> None:
            row = {f"train/{name}": value for name, value in metrics.items()}
            row["rollout/win_rate"] = row.pop("train/win_rate")
            row["time/steps_per_second"] = run.steps / run.seconds
            row |= {f"validation/{name}": score for name, score in scores.items()}
            with annotate_write_errors(path):
                for name, value in row.items():
                    board.add_scalar(name, value, run.steps)
                writer.writerow(row := {"steps": run.steps, "seconds": run.seconds} | row)
            if callback:
                callback(row)

        yield log_metrics

"""The training loop of masked PPO."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from math import ceil, isfinite
from typing import Any

import numpy as np
import torch

from pyramid_agents import play_games
from pyramid_agents.policy.networks.user import UserNetwork
from pyramid_env.deals.shuffle import VALIDATION_SEEDS
from pyramid_env.support.errors import PyramidError
from pyramid_env.support.signals import defer_interrupts
from pyramid_training.learning.backend import Backend, sample_actions
from pyramid_training.learning.checkpoints import Checkpoints
from pyramid_training.learning.environments import TrainingEnv
from pyramid_training.learning.memory import validate_memory
from pyramid_training.learning.metrics import open_metrics_log
from pyramid_training.learning.ppo import LOSS_NAMES, LossWeights
from pyramid_training.learning.rollout import Rollout, sample_minibatches
from pyramid_training.learning.runs import Callback, Run
from pyramid_training.learning.task import SettingsTask, TrainingTask

SAVE_INTERVAL_SECONDS = 20


def train_run(
    run: Run,
    task: TrainingTask | None = None,
    watcher: Callable[[Run], object] | None = None,
    callback: Callback | None = None,
) -> Run:
    """Train `run` until its budget is spent, from its latest checkpoint if it has one.

    Each iteration collects one rollout while it learns from the one before. So a thread can step
    and label the games during the gradient steps, and the result is still deterministic.
    """
    settings, checkpoints = run.settings, Checkpoints(run)
    run, network, optimizer = checkpoints.run, checkpoints.network, checkpoints.optimizer
    if run.progress >= 1:
        return run
    # Seed the RNGs with (seed, steps), so that a resumed run samples new deals.
    rng = np.random.default_rng([settings.seed, run.steps])
    torch_rng = torch.Generator(network.device).manual_seed(int(rng.integers(2**63)))
    if isinstance(network, UserNetwork):
        network.prepare_training(rng.spawn(1)[0])
    validate_memory(network, settings)
    task = task or SettingsTask(settings, network)
    envs = TrainingEnv(task.make_vector_env, settings, network, rng)
    backend = Backend(network, optimizer, settings.threads)
    time_step = envs.reset()
    with torch.no_grad():
        state = network.get_initial_state(settings.envs)
    checkpoints.save_latest(run)
    play_games(checkpoints.copy_agent(), VALIDATION_SEEDS[:2], settings.rules)  # compiles, untimed

    data: Any = None  # the previous rollout, as a `Minibatch`
    statistics, collected_steps = dict[str, float](), run.steps
    started, saved_seconds = time.monotonic() - run.seconds, run.seconds
    with (
        defer_interrupts() as interrupted,
        open_metrics_log(run, callback) as log_metrics,
        backend.use_threads(),
    ):
        while run.progress < 1 and not interrupted.is_set():
            # The learning rate, the entropy bonus and the teacher's weight fall linearly to 0.
            remaining = 1 - run.progress
            for group in optimizer.param_groups:
                group["lr"] = settings.learning_rate * remaining
            scale = torch.tensor(remaining, device=network.device)
            weights = LossWeights(
                settings.clip_range,
                settings.value_weight,
                settings.entropy * scale,
                settings.teacher_weight * scale if settings.teacher else None,
            )
            minibatches = deque(sample_minibatches(data, settings, torch_rng)) if data else deque()
            rollout, losses = Rollout(time_step, state), []
            rollout_steps = settings.get_rollout_steps(collected_steps)

            for steps_left in range(rollout_steps, 0, -1):
                output = backend.predict_step(time_step, state)
                actions, log_probs = sample_actions(output.logits, time_step.masks, torch_rng)
                finish_step = envs.start_step(actions, output.values)
                for _ in range(ceil(len(minibatches) / steps_left)):
                    losses.append(backend.update_weights(data, minibatches.popleft(), weights))
                time_step, state = finish_step(), output.state
                rollout.add_step(output, actions, log_probs, time_step)
            losses += [backend.update_weights(data, each, weights) for each in minibatches]

            if data:
                metrics = dict(zip(LOSS_NAMES, torch.stack(losses).mean(0).tolist(), strict=True))
                if not all(map(isfinite, metrics.values())):
                    raise PyramidError(
                        "the loss is not finite: check the network, or lower learning_rate"
                    )
                seconds = time.monotonic() - started - backend.compile_seconds
                previous, run = run, replace(run, steps=collected_steps, seconds=seconds)
                scores = {}
                if run.due_validation_count > previous.due_validation_count:
                    scores = task.compute_scores(checkpoints.copy_agent())
                    run = checkpoints.add_validation(run, scores)
                metrics |= {"learning_rate": settings.learning_rate * remaining}
                log_metrics(run, metrics | statistics, scores)
                if scores or seconds - saved_seconds > SAVE_INTERVAL_SECONDS:
                    checkpoints.save_latest(run)
                    saved_seconds = seconds
                if watcher:
                    watcher(run)

            if rollout_steps:
                last_output = backend.predict_step(time_step, state)
                data, statistics = rollout.finish(
                    last_output, envs.is_guided, checkpoints.win_count, settings
                )
                checkpoints.win_count += int(statistics.pop("win_count"))
                collected_steps += rollout_steps * settings.envs
        checkpoints.save_latest(run)
    return run

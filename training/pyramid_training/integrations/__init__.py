"""Adapters for other libraries: the stable-baselines3 `VecEnv`, and the storage of Minari."""

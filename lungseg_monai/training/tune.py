"""A search of the main training settings, judged on the validation patients."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lungseg_monai.core.errors import InputError

logger = logging.getLogger(__name__)


def tune(score: Callable[[int, dict], float], start: Mapping[str, Any], trials: int, journal: Path) -> dict[str, Any]:
    """The best settings of ``trials`` runs, the first of which uses those in ``start``.

    Args:
        score: trains with a trial's number and settings, and returns the validation Dice.
        journal: keeps the finished trials, so that a killed search goes on.
    """
    try:
        import optuna
        from optuna.storages.journal import JournalFileBackend
    except ImportError:
        raise InputError("--tune needs Optuna; install it with `pip install optuna`.") from None
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    journal.parent.mkdir(parents=True, exist_ok=True)
    storage = optuna.storages.JournalStorage(JournalFileBackend(str(journal)))
    study = optuna.create_study(storage=storage, study_name="tune", direction="maximize", load_if_exists=True)
    study.sampler = optuna.samplers.TPESampler(seed=len(study.trials), n_startup_trials=4)
    first = {name: float(start[name]) for name in ("learning_rate", "weight_decay")} | {
        "batch_size": start["batch_size"]
    }
    done = len(study.get_trials(states=[optuna.trial.TrialState.COMPLETE]))
    if not done:
        study.enqueue_trial(first)

    def objective(trial: optuna.Trial) -> float:
        rate, batch = first["learning_rate"], int(first["batch_size"])
        settings = {
            "learning_rate": trial.suggest_float("learning_rate", rate / 10, rate * 5, log=True),
            "weight_decay": trial.suggest_float("weight_decay", 0, max(0.1, first["weight_decay"])),
            "batch_size": trial.suggest_int("batch_size", max(batch // 2, 1), batch * 2),
        }
        dice = score(trial.number, settings)
        logger.info("Trial %d: validation Dice %.4f with %s", trial.number + 1, dice, settings)
        return dice

    study.optimize(objective, n_trials=max(trials - done, 0))
    if not study.get_trials(states=[optuna.trial.TrialState.COMPLETE]):
        raise InputError("--tune has nothing to judge by: the validation labels are empty. Add labelled patients.")
    return study.best_params

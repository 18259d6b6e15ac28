"""Cross-fitting within a budget: a model for each fold that is set aside, and then one from all the rows."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from socore_learn.learning.job import Job, from_json, to_json
from socore_learn.learning.training import Learner, Plan, restore, train
from socore_learn.records import Answer, Json, leaves

_ENOUGH_VALUES = 300
"""With these, a precision near 0.9 is known to within about 0.02."""
_LAST_EPOCHS = 0.4
"""The model of the last fold goes on with all the rows, for this share of the epochs that it has had."""
_LAST_TIME = 0.55
"""What that takes, as a share of a fold's time."""
_ROWS_SEEN, _CHARACTERS_SEEN = 1300, 360_000
"""A model is done after either of these, within the bounds on epochs."""
_FEWEST_EPOCHS, _MOST_EPOCHS = 3, 30
_CHARACTERS_PER_STEP, _MOST_ROWS_PER_STEP = 1200, 4


class Course:
    def __init__(
        self,
        job: Job,
        name: str,
        learner: Learner,
        base: str,
        answer: Callable[[list[int]], dict[int, Answer]],
    ) -> None:
        """`answer` reads the adapter from `folder`. `base` names the model that it adapts."""
        self._job, self._name, self._learner, self._base, self._answer = job, name, learner, base, answer
        self._initial = {key: each.detach().clone() for key, each in learner.weights.items()}
        self._results: list[Json] = []
        self.folder = job.workspace.folder / name
        rows = len(job.examples) - len(job.folds[0])
        length = sum(len(each.text) for each in job.examples) / len(job.examples)
        epochs = min(_ROWS_SEEN, _CHARACTERS_SEEN / length) / rows
        self.epochs = min(max(epochs, _FEWEST_EPOCHS), _MOST_EPOCHS)
        self.rows_per_step = min(max(int(_CHARACTERS_PER_STEP / length), 1), _MOST_ROWS_PER_STEP)

    @property
    def answers(self) -> dict[int, Answer]:
        return from_json([each for result in self._results for each in result["answers"]])

    @property
    def trained(self) -> float:
        return float(self._results[-1]["trained"])

    @property
    def files(self) -> dict[str, Path]:
        names = ("adapter_config.json", "adapter_model.safetensors")
        return {f"{self._name}/{name}": self.folder / name for name in names}

    def begin(self, end: float, answering: float) -> None:
        """Do the first fold, so that all can be done when `end` seconds of the budget are spent."""
        left = end - self._job.workspace.spent
        self._fold((left - answering) / (1 + _LAST_TIME))

    def finish(self, end: float) -> None:
        job, workspace, seconds = self._job, self._job.workspace, self._results[0]["seconds"]
        while len(self._results) < len(job.folds):
            values = sum(1 for answer in self.answers.values() for _ in leaves(answer.record))
            is_due = values < _ENOUGH_VALUES and end - workspace.spent > seconds * (1 + _LAST_TIME)
            if not workspace.once(f"{self._name}-{len(self._results)}-due", partial(bool, is_due)):
                break
            self._fold(end - workspace.spent - seconds * _LAST_TIME)
        restore(self._learner, self._checkpoint(len(self._results) - 1))
        plan = Plan(self.epochs * _LAST_EPOCHS, end - workspace.spent, self.rows_per_step)
        with workspace.stage(f"Training the {self._name} on all rows") as show:
            train(self._learner, job.examples, plan, self._checkpoint("all"), show)
        self._export()

    def _fold(self, seconds: float) -> None:
        job, index = self._job, len(self._results)

        def work() -> Json:
            start, aside = time.monotonic(), set(job.folds[index])
            examples = [each for row, each in enumerate(job.examples) if row not in aside]
            for key, parameter in self._learner.weights.items():
                parameter.data.copy_(self._initial[key])
            plan = Plan(self.epochs, seconds, self.rows_per_step)
            with job.workspace.stage(f"Training the {self._name} without fold {index + 1}") as show:
                trained = train(self._learner, examples, plan, self._checkpoint(index), show)
            self._export()
            answers = to_json(self._answer(job.folds[index]))
            return {"answers": answers, "trained": trained, "seconds": time.monotonic() - start}

        self._results.append(job.workspace.once(f"{self._name}-{index}", work))

    def _checkpoint(self, fold: int | str) -> Path:
        return self._job.workspace.folder / f"{self._name}-{fold}.safetensors"

    def _export(self) -> None:
        model = self._learner.model
        model.peft_config["default"].base_model_name_or_path = self._base
        model.save_pretrained(self.folder, save_embedding_layers=False)

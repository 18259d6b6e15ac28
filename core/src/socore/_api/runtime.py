"""A loaded model: the parts that serve it, started in the order that finds mistakes soonest."""

import random
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from socore._api.chat import Chat
from socore._api.images import ImageReader
from socore._api.metrics import Metrics
from socore._config import EngineArgs, FrontendArgs
from socore._constraints.compiling.compiler import Compiler
from socore._engine.engine import Engine
from socore._errors import ConfigError, ConstraintError, UnavailableError
from socore._models.checkpoint import open_checkpoint
from socore._models.tokenizer import load_tokenizer
from socore._plugins.abilities import load_runner
from socore._plugins.constraint import Constraint
from socore._plugins.registry import Registry
from socore._values import Conventions


class Runtime:
    def __init__(
        self,
        args: EngineArgs,
        frontend: FrontendArgs,
        registry: Registry,
        on_death: Callable[[BaseException], None] | None = None,
    ) -> None:
        self.frontend = frontend
        self.registry = registry
        self.registry.check(args)
        tasks = []
        for path in args.tasks:
            tasks.append(registry.open_task(path, args))
            args = tasks[-1].engine_args
        self.args, self.tasks = args, {task.name: task for task in tasks}
        own = frontend.served_model_name or (args.model,)
        self.names = (*own, *self.tasks, *args.adapters)
        for name in args.adapters.keys() & own:
            raise ConfigError(f"--lora-modules has the name {name!r}, which is the model's own.")
        if len(set(self.names)) < len({*own}) + len(tasks) + len(args.adapters):
            raise ConfigError("Each --task needs a name that no other task, model or adapter has.")
        try:
            Conventions.of_locale(args.structured_outputs_config.locale or "en")
        except ValueError as error:
            raise ConfigError(f"--structured-outputs-config.locale: {error}") from None
        self.created = int(time.time())
        self.draining = False
        self.seeds = random.Random(args.seed)
        self.metrics = Metrics(self.names[0])

        checkpoint = open_checkpoint(args, self.registry)
        self.tokenizer = load_tokenizer(args, checkpoint)
        self.vocabulary = self.tokenizer.vocabulary
        self.longest_token = max(map(len, self.vocabulary.tokens))
        self.chat = Chat(self.tokenizer, args, self.registry)
        with ExitStack() as started:
            # The compile workers warm up while the weights load.
            config = args.structured_outputs_config
            self.compiler = Compiler(self.registry, config, self.vocabulary, self.metrics.compiled)
            started.callback(self.compiler.close)
            self.platform, runner = load_runner(self.registry, checkpoint, args)
            self.masks = bool(self.platform.call("supports_structured_output", runner=runner))
            self.engine = Engine(runner, self.vocabulary, args, on_death)
            started.callback(self.engine.close)
            self.images = ImageReader(runner, self.platform.name, checkpoint, args, frontend)
            started.callback(self.images.close)
            self.metrics.observe_engine(self.engine.stats)
            self._started = started.pop_all()

    def describe(self) -> dict[str, object]:
        """What the settings came to, without secrets."""
        return {
            "platform": self.platform.name,
            "supports_structured_output": self.masks,
            "backends": [backend.name for backend in self.registry.backends()],
            "context": self.engine.context,
            "settings": self.args.to_dict() | self.frontend.to_dict(),
        }

    def encode(self, text: str, *, add_special_tokens: bool) -> list[int]:
        """Tokenise a raw prompt, in which the text of a special token is that token."""
        # The batch calls release the GIL, and the others do not.
        (encoding,) = self.tokenizer.backend.encode_batch_fast([text], add_special_tokens=add_special_tokens)
        return list(encoding.ids)

    def decode(self, tokens: Sequence[int]) -> str:
        (text,) = self.tokenizer.backend.decode_batch([list(tokens)], skip_special_tokens=False)
        return str(text)

    def require_masks(self, constraint: Constraint) -> None:
        if not self.masks:
            raise ConstraintError(
                f"The platform {self.platform.name} does not support structured output here, so the "
                "constraint cannot be enforced. Leave out the constraint and any tools, or start the server "
                "with another --platform.",
                param=constraint.param,
                code="structured_output_unsupported",
            )

    def check_serving(self) -> None:
        if self.draining:
            raise UnavailableError("The server is shutting down.")
        if not self.engine.alive:
            raise UnavailableError("The engine has stopped.")

    def close(self) -> None:
        self.draining = True
        self._started.close()

import json
import math

import pytest
from evotune.searchers import DifferentialEvolution, EliteExchange, Training
from ray import tune

VARIANTS = {
    "screened": {},
    "screened, continuing": {"training": Training(4, max_epochs=12)},
    "multi-fidelity": {"training": Training(9, first_epochs=1, max_epochs=18)},
    "screened DE alone": {"nadam": 0},
    "textbook": {"strategy": "textbook"},
    "textbook, continuing": {"strategy": "textbook", "training": Training(4, max_epochs=12)},
    "textbook DE alone": {"strategy": "textbook", "nadam": 0},
    "conditional": {"conditional": True},
    "two objectives": {"second": True},
    "constrained": {"constraints": {"size": {"high": 0.8}}},
    "repeats": {"repeats": 2},
    "all at once": {"conditional": True, "second": True, "constraints": {"size": {"high": 0.8}}, "repeats": 2}
    | {"training": Training(9, first_epochs=3, max_epochs=18)},
    "textbook, all at once": {"conditional": True, "second": True, "constraints": {"size": {"high": 0.8}}}
    | {"repeats": 2, "strategy": "textbook"},
}


def bowl(config):
    """Least at rate 0.01, shift 0.3 and kind "b", and lower with more training."""
    distance = (math.log10(config["rate"]) + 2) ** 2 + (config["shift"] - 0.3) ** 2
    return distance + (config["kind"] != "b") + 1 / config.get("epochs", math.inf)


class Search:
    """Drives a searcher without Ray, and keeps the journal that a service would."""

    def __init__(self, space=None, objective=bowl, conditional=False, second=False, **options):
        branch = {"depth": tune.randint(1, 4), "leaf": tune.choice([None, tune.uniform(0, 1)])}
        self.space = space or {
            "rate": tune.loguniform(1e-5, 1),
            "shift": tune.uniform(-1, 1),
            "kind": tune.choice(["a", "b", "c", *[branch] * conditional]),
        }
        self.objective = objective
        options = {"metric": "loss", "mode": "min", "seed": 0} | options
        if second:
            options |= {"metric": ["loss", "size"], "mode": [options["mode"], "min"]}
        self.searcher = DifferentialEvolution(self.space, **options)
        self.journal, self.configs, self.origins, self.losses = [], {}, {}, {}
        self.exchange = EliteExchange(self.searcher, on_exchange=self.journal.append)

    def start(self):
        id = f"t{len(self.configs)}"
        config = self.searcher.suggest(id)
        if not isinstance(config, dict):
            return None
        self.configs[id], self.origins[id] = config, self.searcher.origin(id)
        return id

    def finish(self, id, result=None):
        result = result or self.objective(self.configs[id])
        result = result if isinstance(result, dict) else {"loss": result}
        result = {"size": abs(self.configs[id].get("shift", 0.25) - 0.25)} | result
        self.searcher.on_trial_complete(id, result, error=result["loss"] is None)
        self.losses[id] = result["loss"]
        self.journal.append([id, self.configs[id], self.origins[id], result])
        self.exchange.exchange_if_due()

    def run(self, count, workers=1):
        """Finish `count` more candidates, oldest first, or fewer if the space runs out."""
        for _ in range(count):
            while len(self.running()) < workers and self.start():
                pass
            if self.running():
                self.finish(self.running()[0])
        return self

    def running(self):
        return [id for id in self.configs if id not in self.losses]

    def fresh(self):
        """The configs of candidates that started from scratch, for the first time."""
        again = {id for id, origin in self.origins.items() if origin["parent"] or origin["repeat"]}
        return [self.settings(id) for id in self.configs if id not in again]

    def settings(self, id):
        return {key: self.configs[id][key] for key in self.space}

    def duplicates(self):
        return len(self.fresh()) - len(set(map(repr, self.fresh())))

    def replay(self, journal):
        for entry in json.loads(json.dumps(journal)):
            if isinstance(entry, dict):
                self.exchange.replay(entry)
            else:
                self.searcher.replay(*entry)
        return self


@pytest.fixture
def search():
    return Search


@pytest.fixture(params=VARIANTS.values(), ids=VARIANTS)
def variant(request):
    """Builds a search of each variant in turn."""
    return lambda *arguments, **options: Search(*arguments, **request.param | options)

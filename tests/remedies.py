"""Follow the remedies of unconverged runs on varied problems: python -m tests.remedies [COUNT] [SEED] [KIND]"""

import random
import sys
from collections import Counter

from pipeline.jobs.app import launch
from tests.helpers import admitted, solved

REGRESSION = [
    "data=regression data.n_features=5",
    "data=regression data.n_samples=40 data.n_features=25 data.noise=1",
    "data=conditioned data.condition=30",
    "data=conditioned data.condition=1e3",
    "data=conditioned data.condition=1e6 data.n_features=6",
    "data=curve data.degree=3",
    "data=curve data.degree=7 data.standardize=true",
    "data=origin_line",
    "data=diabetes",
    "data=diabetes data.standardize=false",
]
TWO_CLASSES = [
    "data=classification data.n_features=4 data.n_samples=300",
    "data=classification data.n_features=12 data.n_samples=60",
    "data=iris data.classes=[versicolor,virginica]",
    "data=iris data.classes=[setosa,virginica] data.standardize=false",
    "data=breast_cancer",
    "data=breast_cancer data.standardize=false data.features=[mean_radius,mean_area,mean_smoothness]",
]
MANY_CLASSES = ["data=iris", "data=classification data.n_features=4 data.n_classes=4 data.n_samples=200"]
DATA = {
    "linear": REGRESSION,
    "huber": REGRESSION,
    "logistic": TWO_CLASSES,
    "svm": TWO_CLASSES,
    "adaline": TWO_CLASSES,
    "softmax": MANY_CLASSES,
    "mlp model.hidden=3": ["data=curve", "data=curve data.n_samples=30 data.test_fraction=0.3", *MANY_CLASSES],
}
FUNCTIONS = ["rosenbrock", "rosenbrock model.dimension=6", "beale", "himmelblau", "saddle", "worst_case"]
NONSMOOTH = ["model.l1=0.001", "model.l1=0.1", "model.lower=0", "model.lower=-1 model.upper=0.5 model.l1=0.01"]
RULES = ["stop=relative"] * 3 + [
    "stop.tol=1e-2",
    "stop=gradient stop.tol=1e-2",
    "stop=loss_change stop.tol=1e-4",
    "stop=iterations",
]


def random_job(rng):
    model = rng.choice(list(DATA))
    words = [f"model={model}", rng.choice(DATA[model]), f"model.l2={rng.choice([0, 0, 1e-4, 0.1])}", rng.choice(RULES)]
    words += [f"stop.max_iter={rng.choice([10, 100, 1000, 3000])}", f"init={rng.choice(['zeros', 'normal'])}"]
    words += [
        f"optimizer.lr={rng.choice(['auto', f'{10 ** rng.uniform(-5, 2):.2g}', f'{10 ** rng.uniform(-3, 1):.2g}'])}"
    ]
    if rng.random() < 0.15:
        return " ".join([*words, f"optimizer={rng.choice(['backtracking', 'barzilai_borwein'])}"]).split()
    words += [f"optimizer={rng.choice(['gd', 'gd', 'momentum', 'nesterov', 'adagrad', 'rmsprop', 'adam'])}"]
    words += [f"optimizer.batch_size={rng.choice(['null', 'null', 'null', 32])}"]
    return " ".join(
        [*words, f"optimizer.schedule={rng.choice(['auto'] * 4 + ['step', 'cosine', 'inverse_time'])}"]
    ).split()


def random_function(rng):
    words = [word for word in random_job(rng) if not word.startswith(("model", "data", "optimizer.batch", "init"))]
    start = rng.choice(["init=auto", f"init=normal init.seed={rng.randrange(100)}"])
    return [*words, *f"model={rng.choice(FUNCTIONS)} {start}".split()]


def random_nonsmooth(rng):
    while "model=mlp" in (words := random_job(rng)) or not {"optimizer=gd", "optimizer=backtracking"} & set(words):
        pass
    return [*words, *rng.choice(NONSMOOTH).split()]


def remedy_of(outcome):
    return outcome.reason.partition("; try ")[2].split()


def follow(overrides):
    """The job, its result, and that of its remedy as `gdsweep rerun` would apply it. None if it needs no remedy."""
    (job,), preflight = admitted(*overrides)
    (before,) = solved([job], preflight).values()
    if before.status == "converged":
        return None
    asked = {**job.settings, **dict.fromkeys(job.automatic, "auto")}
    varied = preflight.admit(launch(lambda plan: next(plan.rounds(asked)), remedy_of(before)))
    (after,) = solved(varied, preflight).values()
    return job, before, after


KINDS = {"smooth": random_job, "functions": random_function, "nonsmooth": random_nonsmooth}


def followed(count, seed, kind="smooth"):
    rng = random.Random(seed)
    while count:
        if found := follow(overrides := KINDS[kind](rng)):
            count -= 1
            yield overrides, *found


if __name__ == "__main__":
    count, seed, kind = [*sys.argv[1:], *["200", "0", "smooth"][len(sys.argv) - 1 :]]
    tally = Counter()
    for overrides, _, before, after in followed(int(count), int(seed), kind):
        tally["converged at once" if after.status == "converged" else "did not"] += 1
        tally["kept their optimizer"] += not any(word.startswith("optimizer=") for word in remedy_of(before))
        if after.status != "converged":
            print(
                f"{' '.join(overrides)}\n  {before.status}: {before.reason}\n  {after.status}: {after.reason}",
                flush=True,
            )
    print(f"Of {count} remedies: " + ", ".join(f"{number} {what}" for what, number in tally.items()))

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from evotune.service import InputError, RunFailed, TuneSpec
from evotune.trainables.own_code.arguments import filled
from pydantic import ValidationError

from ..in_process import InProcess

SPACE = {"x": {"low": 0.0, "high": 1.0}}


def test_a_script_travels_with_its_imports_and_data_and_hands_back_its_files(write, tmp_path):
    write("job/helper.py", "OFFSET = 1")
    write("rows.txt", "2")
    script = """
        import json, pathlib, sys, helper
        x, data, out = float(sys.argv[1]), pathlib.Path(sys.argv[2][7:]), pathlib.Path(sys.argv[3])
        print("progress 50%", end="", file=sys.stderr)
        print("{not json")
        print(json.dumps({"loss": "mse"}))
        print(json.dumps({"loss": x + helper.OFFSET + int(data.read_text()), "note": "text"}))
        (out / "model.txt").write_text(str(x))
        """
    write("job/train.py", script)
    spec = TuneSpec(command="python job/train.py {x} --data=rows.txt {trial_dir}", space={"x": [0.5, 0.25]})
    driver = InProcess(spec)
    shutil.rmtree("job")
    run = driver.attempt(2).run
    run.export("winner")
    assert (run.best().score, Path("winner/model.txt").read_text()) == (3.25, "0.25")
    assert "progress 50%" in "".join(run.logs(candidate=run.best().id)) and "train.py" in run.report()


def test_plain_text_is_read_by_a_pattern_and_a_pruned_command_ends_with_its_children(
    search, write, probe, eventually
):
    script = f"""\
        #!/bin/sh
        sleep 600 & echo $! >> {probe.folder}/children
        for step in 1 2 3 4; do echo "step $step: error $1." >&2; done
        [ "$1" -lt 9 ] || sleep 600
        """
    write("train.sh", script)
    options = {"space": {"x": [1, 2, 3, 9]}, "points_to_evaluate": [{"x": x} for x in (1, 2, 3)]}
    driver = search(command="./train.sh {x}", metric="error", metric_pattern=r"error (\S+)", **options)
    assert [(each.status, each.loss) for each in driver.candidates] == [
        *(("finished", x) for x in (1, 2, 3)),
        ("pruned", 9),
    ]
    children = list(map(int, (probe.folder / "children").read_text().split()))
    assert len(children) == 4
    eventually(lambda: not probe.living(children), 30)


def test_a_command_ends_with_a_worker_that_is_killed(write, probe, eventually):
    write(
        "train.sh",
        f"sleep 600 & echo $$ $! > {probe.folder}/draft; mv {probe.folder}/draft {probe.folder}/ids; wait",
    )
    worker = """
        from evotune.trainables.bundles import bundle
        from evotune.trainables.own_code.command import OwnCommand
        from evotune.trainables.own_code.rounds import Aim
        from evotune.trainables.work import Task
        code = bundle({"train.sh": open("train.sh", "rb").read()})
        OwnCommand(code, Aim(("loss",)), 0, ["sh", "train.sh"], None).run([Task("a", {})])
        """
    write("worker.py", worker)
    with subprocess.Popen([sys.executable, "worker.py"]) as process:
        eventually((probe.folder / "ids").exists)
        process.kill()
    eventually(lambda: not probe.living(map(int, (probe.folder / "ids").read_text().split())), 30)
    eventually(lambda: sorted(os.listdir()) == ["train.sh", "worker.py"], 30)  # noqa: PTH208


def test_values_are_single_arguments_and_inactive_ones_are_left_out():
    config = {"m": {"kind": "a b; $(c)"}, "sizes": (8, 4)}
    template = ["run", "--kind", "{m.kind}", "--C", "{m.C}", "--D={m.C}", "{sizes}", "{{sizes}}", '{"a": 1}']
    assert filled(template, config, "") == ["run", "--kind", "a b; $(c)", "8", "4", "{sizes}", '{"a": 1}']
    assert filled(["{flags}"], config, "") == ["--m.kind=a b; $(c)", "--sizes", "8", "4"]
    assert filled(["{config}"], config, "") == ['{"m": {"kind": "a b; $(c)"}, "sizes": [8, 4]}']


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"command": "train {y}"}, "has {y}, and the space has x"),
        ({"command": "train"}, "never gets x"),
        ({"command": "train {x} | tee log"}, "no shell"),
        ({"command": "train {x} $HOME"}, "no shell"),
        ({"command": "A=1 train {x}"}, "--env"),
        ({"command": "train '{x}"}, "cannot be split"),
        ({"command": "train {x}", "metric_pattern": "loss"}, "needs one group"),
        ({"command": "train {x}", "metric_pattern": "("}, "not a regular expression"),
        ({"command": "train {x}", "epochs": 3}, "has no epochs"),
        ({"command": "python absent.py {x}"}, "absent.py is not in"),
        ({"function": "a.py:f", "metric_pattern": "(.)"}, "give --command"),
    ],
)
def test_a_command_that_cannot_work_is_refused(options, message):
    with pytest.raises((ValidationError, InputError), match=message):
        InProcess(TuneSpec(space=SPACE, **options))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sh -c 'echo bad {x} >&2; exit 3'", "exited with status 3. bad 0"),
        ("echo {x}", "--metric-pattern"),
        ("no-such-program {x}", "cannot run no-such-program"),
    ],
)
def test_a_command_that_fails_says_why(search, command, message):
    with pytest.raises(RunFailed, match=message):
        search(command=command, trials=1)

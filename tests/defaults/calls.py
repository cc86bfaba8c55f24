"""As calls.c, through the Python package. It takes the model, the target and the module."""

import sys

import numpy as np

import wherry

model, target, path = sys.argv[1:]
images = np.frombuffer(sys.stdin.buffer.read(), np.float32).reshape(2, 1, 1, 8, 8)
on = {"target": target} if target != "host" else {}


def run_both(way, run):
    print(way, *(score for image in images for score in np.ravel(run(image)).tolist()))


def into(runner, result):
    return lambda image: runner.run_into({"probabilities": result}, image)["probabilities"]


def of(runner):
    return lambda image: runner.run(image)["probabilities"]


module = wherry.load(path)
run_both("compile", of(wherry.compile(model, **on)))
run_both("load", of(module))
run_both("load-bytes", of(wherry.load(bytes(module))))
run_both("instance", of(module.instance()))
run_both("run-into", into(module.instance(), np.empty((1, 10), np.float32)))
session = wherry.InferenceSession(model, **on)
run_both("session", lambda image: session.run(None, {"image": image})[0])
with wherry.connect() as device:
    loaded = device.load(module)
    run_both("device", of(loaded))
    run_both("device-model", of(device.load(model, **on)))
    run_both("device-run-into", into(loaded, device.zeros((1, 10))))
    assert loaded.bench(images[0], seconds=0)["runs"] > 0
assert wherry.check(model, **on)["ok"]

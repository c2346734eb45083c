"""python -m tests.saved.make_fixture: keep a file of a new format version, with its answers."""

import json
from pathlib import Path

import streamkde as sk
from streamkde.storage import VERSION
from tests.catalogue import answers, every_model, learn

path = Path(__file__).with_name(f"version-{VERSION}.skde")
if path.exists():
    raise SystemExit(f"{path.name} exists, and a released fixture never changes")
models = [learn(model, 0, 60) for model in every_model()]
sk.save(models, path)
path.with_suffix(".json").write_text(json.dumps([answers(model) for model in models]) + "\n")

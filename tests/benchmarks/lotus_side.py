"""LOTUS's half of peers.py, which runs it in LOTUS's own environment."""

import json
import sys

import lotus
import pandas as pd

job = json.loads(sys.argv[1])
lotus.settings.configure(lm=lotus.models.LM("openai/sim", max_batch_size=64))
rows = pd.read_json(job["file"], lines=True, dtype=False)
if job["operator"] == "map":
    print(json.dumps(rows.sem_map(job["instruction"])["_map"].value_counts().to_dict()))
elif job["operator"] == "filter":
    print(len(rows.sem_filter(job["instruction"])))
else:
    print(len(rows.sem_join(rows.copy(), job["instruction"])))

"""`python -m peers PEER OPERATION ARG...` runs one operation and prints its figures as JSON."""

import importlib
import json
import sys

peer, operation, *arguments = sys.argv[1:]
print(json.dumps(getattr(importlib.import_module(f"peers.{peer}"), operation)(*arguments)))

"""A model refines the draft, once. The result is ordinary criteria, so no verdict needs a model.

| File | Job |
|---|---|
| `case` | What is being refined, and which parts of it the model may change |
| `prompt`, `excerpt` | The question, and the golden cut to fit into it |
| `answers`, `patterns` | Reading what the model said, which is never trusted |
| `checks` | Making criteria of that, no weaker than the draft where it matters |
| `refine`, `scenarios` | The whole exchange, for a list of criteria and for a scenario's folder |
"""

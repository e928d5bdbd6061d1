"""Our own calls to a model: the judge's, which also drafts, suggests and refines.

`models.open_model(settings).ask(prompt, schema)` is the one way to ask it anything. `endpoints`
knows how a question travels, and `grader` asks whether a run meets a rubric.
"""

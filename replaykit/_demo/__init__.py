"""A support agent, its shop and its scripted model, for `replaykit demo`."""

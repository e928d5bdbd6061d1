"""The user's side of a trial: what is said to the agent next, and when the conversation ends."""

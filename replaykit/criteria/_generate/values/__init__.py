"""What a golden's values are, where each came from, and so which rule it gets.

`arguments.RuleWriter` is the way in. The files in the folder above put its rules into criteria.
"""

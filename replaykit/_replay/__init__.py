"""Running trials: what each mode serves, and how an agent is driven."""

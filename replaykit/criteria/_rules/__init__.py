"""Rules for one value, such as an argument, and how a scenario's file spells them."""

"""From a golden to criteria, and from criteria to the wrong runs that they would pass."""

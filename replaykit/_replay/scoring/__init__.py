"""From a closed run to its verdict: the checks, the judge, and what we could not see."""

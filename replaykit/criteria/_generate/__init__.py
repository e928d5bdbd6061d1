"""From a golden to criteria. Its cues may change freely: no stored verdict depends on them."""

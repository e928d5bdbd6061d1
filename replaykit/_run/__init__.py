"""What happened in a conversation: the run model, the codec for its values, and redaction."""

"""What an agent did, as data: the run model, the value codec, redaction and transcripts."""

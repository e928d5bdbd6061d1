"""What is kept on disk: scenario files, recordings, history and settings."""

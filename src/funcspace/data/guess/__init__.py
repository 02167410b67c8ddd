"""What a file does not say about itself, and the reader has to judge. An option overrides each."""

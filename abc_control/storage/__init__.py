"""What is kept on disk: the model file with its migrations, and the audit record."""

"""Results to MLflow and back. Nothing else imports MLflow."""

"""`core learn`. Only this package imports torch and app-extract, so a task runs without them."""

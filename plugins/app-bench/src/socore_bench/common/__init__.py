"""The scorer and the HTTP client. app-extract and app-learn ship this folder too, through a link."""

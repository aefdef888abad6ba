"""The HTTP face: a JSON API, Hugging Face's request, and a page."""

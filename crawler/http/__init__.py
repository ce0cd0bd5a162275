"""The plain types of the web: URLs, requests, responses, cookies. Nothing here does I/O."""

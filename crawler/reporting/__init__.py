"""What a crawl tells people: while it runs, when it ends, and as a file."""
